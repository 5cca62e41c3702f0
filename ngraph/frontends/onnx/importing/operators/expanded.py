"""The operators for which ONNX's own definition, in terms of other operators, is used."""

from ngraph.frontends.onnx.importing.registry import Role, expanded

for _name in (
    "Attention",
    "CausalConvWithState",
    "Celu",
    "DynamicQuantizeLinear",
    "GeGLU",
    "GroupedMatMul",
    "LinearAttention",
    "LogCumSumExp",
    "MeanVarianceNormalization",
    "Shrink",
    "SwiGLU",
    "Swish",
):
    expanded(_name)

for _name in ("BlackmanWindow", "HammingWindow", "HannWindow"):
    expanded(_name, Role.KNOWN)

expanded("AffineGrid", Role.DATA, Role.KNOWN)
expanded("CenterCropPad", Role.DATA, Role.KNOWN)
# The tables of sines and cosines, and the weights of classes, are not for training.
expanded("RotaryEmbedding", Role.DATA, Role.SETTING)
expanded("NegativeLogLikelihoodLoss", Role.DATA, Role.SETTING)
expanded("SoftmaxCrossEntropyLoss", Role.DATA, Role.SETTING)
