"""The layers as functions, which take their weights as arguments."""

# ruff: noqa: F401
from ngraph.nn.attention import scaled_dot_product_attention
from ngraph.nn.batch_norm import batch_norm, instance_norm
from ngraph.nn.dropout import dropout, dropout1d, dropout2d, dropout3d
from ngraph.nn.embedding import embedding
from ngraph.nn.functions.activations import (
    celu,
    elu,
    gelu,
    glu,
    hardsigmoid,
    hardswish,
    hardtanh,
    leaky_relu,
    log_softmax,
    logsigmoid,
    mish,
    prelu,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softmax,
    softplus,
    softsign,
    tanh,
)
from ngraph.nn.functions.convolution import (
    conv1d,
    conv2d,
    conv3d,
    conv_transpose1d,
    conv_transpose2d,
    conv_transpose3d,
)
from ngraph.nn.functions.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    nll_loss,
    smooth_l1_loss,
)
from ngraph.nn.functions.pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
    avg_pool1d,
    avg_pool2d,
    avg_pool3d,
    max_pool1d,
    max_pool2d,
    max_pool3d,
)
from ngraph.nn.linear import linear
from ngraph.nn.normalization import group_norm, layer_norm, rms_norm
from ngraph.nn.shapes import normalize, one_hot, pad
from ngraph.nn.upsampling import interpolate
from ngraph.ops.nn.rotary import rotary

# Import lines are all that this module has, so they are its list of names.
__all__ = sorted(name for name in dir() if not name.startswith("_"))
