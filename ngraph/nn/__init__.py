"""Layers and losses with PyTorch's names, arguments, defaults and weights."""

# ruff: noqa: F403
from ngraph.nn import functional as functional
from ngraph.nn import init as init
from ngraph.nn.activations import *
from ngraph.nn.attention import *
from ngraph.nn.batch_norm import *
from ngraph.nn.cells import *
from ngraph.nn.containers import *
from ngraph.nn.convolution import *
from ngraph.nn.dropout import *
from ngraph.nn.embedding import *
from ngraph.nn.linear import *
from ngraph.nn.lora import *
from ngraph.nn.losses import *
from ngraph.nn.module import *
from ngraph.nn.normalization import *
from ngraph.nn.pooling import *
from ngraph.nn.recurrent import *
from ngraph.nn.shapes import *
from ngraph.nn.transformer import *
from ngraph.nn.upsampling import *
