"""Functions of one real number, and activations."""

from typing import Any

import ngraph.core as ng
from ngraph.frontends.onnx.importing.registry import choice, operator
from ngraph.graph.op import Op
from ngraph.ops.elementwise import activations, trigonometry

# Functions of an op. Their further parameters are attributes.
UNARY: dict[str, Any] = {
    "Abs": ng.absolute,
    "Acos": trigonometry.arccos,
    "Acosh": trigonometry.arccosh,
    "Asin": trigonometry.arcsin,
    "Asinh": trigonometry.arcsinh,
    "Atan": trigonometry.arctan,
    "Atanh": trigonometry.arctanh,
    "Ceil": ng.ceil,
    "Celu": activations.celu,
    "Cos": ng.cos,
    "Cosh": trigonometry.cosh,
    "Elu": activations.elu,
    "Erf": lambda x: ng.cast(ng.erf(x), x.dtype),
    "Exp": ng.exp,
    "Expm1": ng.expm1,
    "Floor": ng.floor,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: activations.hardsigmoid(x, alpha, beta, 1),
    "HardSwish": activations.hardswish,
    "LeakyRelu": lambda x, alpha=0.01: activations.leaky_relu(x, alpha),
    "Log": ng.log,
    "Log1p": ng.log1p,
    "Mish": activations.mish,
    "Neg": ng.negative,
    "Reciprocal": ng.reciprocal,
    "Relu": ng.relu,
    "Round": ng.round,
    "Selu": activations.selu,
    "Sigmoid": ng.sigmoid,
    "Sign": ng.sign,
    "Sin": ng.sin,
    "Sinh": trigonometry.sinh,
    "Softplus": ng.softplus,
    "Softsign": activations.softsign,
    "Sqrt": ng.sqrt,
    "Tan": trigonometry.tan,
    "Tanh": ng.tanh,
    "ThresholdedRelu": lambda x, alpha=1: activations.threshold(x, alpha, 0),
}
for _name, _function in UNARY.items():
    operator(_name)(_function)

operator("PRelu")(activations.leaky_relu)


@operator("Shrink")
def shrink(x: Op, *, bias: float = 0.0, lambd: float = 0.5) -> Op:
    # ONNX's definition casts the attributes to an integer type, in which `-lambd` may wrap.
    return ng.cast(ng.where(x < -lambd, x + bias, ng.where(x > lambd, x - bias, 0)), x.dtype)


@operator("Gelu")
def gelu(x: Op, *, approximate: str = "none") -> Op:
    choice("approximate", approximate, "none", "tanh")
    return ng.gelu(x, approximate == "tanh")
