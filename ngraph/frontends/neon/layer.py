"""Every layer."""

from ngraph.frontends.neon.layers.attention import MultiHeadAttention, TransformerBlock
from ngraph.frontends.neon.layers.base import Layer
from ngraph.frontends.neon.layers.cells import BaseRNNCell, RNNCell, unroll
from ngraph.frontends.neon.layers.convolution import (
    ConvBase,
    Convolution,
    DeconvBase,
    Deconvolution,
)
from ngraph.frontends.neon.layers.dense import Activation, Affine, Bias, Linear, Preprocess
from ngraph.frontends.neon.layers.embedding import Embedding, LookupTable
from ngraph.frontends.neon.layers.normalization import BatchNorm, Dropout, LayerNorm
from ngraph.frontends.neon.layers.pooling import PoolBase, Pooling
from ngraph.frontends.neon.layers.recurrent import GRU, LSTM, BiRNN, Recurrent
from ngraph.frontends.neon.layers.weights import LABELS

__all__ = [
    "GRU",
    "LABELS",
    "LSTM",
    "Activation",
    "Affine",
    "BaseRNNCell",
    "BatchNorm",
    "BiRNN",
    "Bias",
    "ConvBase",
    "Convolution",
    "DeconvBase",
    "Deconvolution",
    "Dropout",
    "Embedding",
    "Layer",
    "LayerNorm",
    "Linear",
    "LookupTable",
    "MultiHeadAttention",
    "PoolBase",
    "Pooling",
    "Preprocess",
    "RNNCell",
    "Recurrent",
    "TransformerBlock",
    "unroll",
]
