"""The operators for which ONNX's own definition, in terms of other operators, is used."""

from ngraph.frontends.onnx.importing.registry import Role, expanded

expanded("Attention", "CausalConvWithState", "GroupedMatMul", "LinearAttention")
expanded("GeGLU", "LogCumSumExp", "SwiGLU", "Swish", widens=True)
expanded("DynamicQuantizeLinear")
expanded("BlackmanWindow", "HammingWindow", "HannWindow", inputs=[Role.KNOWN])
expanded("AffineGrid", "CenterCropPad", inputs=[Role.DATA, Role.KNOWN])
# The tables of sines and cosines, and the weights of classes, are not for training.
expanded("RotaryEmbedding", inputs=[Role.DATA, Role.SETTING])
expanded(
    "NegativeLogLikelihoodLoss",
    "SoftmaxCrossEntropyLoss",
    inputs=[Role.DATA, Role.SETTING],
    widens=True,
)
