"""The layers as functions, which take their weights as arguments."""

# ruff: noqa: F401
from ngraph.nn.attention import scaled_dot_product_attention
from ngraph.nn.batch_norm import batch_norm, instance_norm
from ngraph.nn.convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from ngraph.nn.dropout import dropout, dropout1d, dropout2d, dropout3d
from ngraph.nn.embedding import embedding
from ngraph.nn.linear import linear
from ngraph.nn.normalization import group_norm, layer_norm, rms_norm
from ngraph.ops.nn.rotary import rotary

# Import lines are all that this module has, so they are its list of names.
__all__ = sorted(name for name in dir() if not name.startswith("_"))
