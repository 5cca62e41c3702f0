"""`ngraph export`."""

import json
from argparse import Namespace
from collections.abc import Sequence

import numpy as np

import ngraph as ng
from ngraph.cli import checkpoints
from ngraph.cli.model import Model
from ngraph.cli.recipe import Recipe
from ngraph.data.coding import Coding
from ngraph.ops.views import regroup
from ngraph.util.dtypes import FLOAT32, FLOAT64, DType


def input_dtype(coding: Coding) -> DType:
    """Float32 would lose the differences between values that lie far from 0, as dates do."""
    return FLOAT64 if (np.abs(coding.mean) > 100 * np.array(coding.spread)).any() else FLOAT32


def _graph(model: Model) -> tuple[dict[str, ng.Op], dict[str, ng.Op]]:
    """The outputs and the input. Scaling is part of it, so it takes values as a file has them."""
    coding, batch, own = model.coding, ng.make_axis(2, "N"), model.example_axes()
    x: ng.Op
    if model.recipe.inputs == "text":
        given = x = ng.placeholder([batch, *own], np.int64)
    else:
        names = {2: "HW", 3: [axis.name for axis in own] if len(own) == 3 else "CHW"}
        labels = names.get(len(coding.shape), [f"F{n or ''}" for n in range(len(coding.shape))])
        given = ng.placeholder(
            [batch, *map(ng.make_axis, coding.shape, labels)], input_dtype(coding)
        )
        mean, spread = (
            ng.constant(values, given.axes[-1], np.float64) if len(values) > 1 else values[0]
            for values in (coding.mean, coding.spread)
        )
        scaled = (ng.cast(given, np.float64) - mean) / spread
        x = ng.cast(regroup(scaled, given.axes[1:], ng.make_axes(own)), model.input_dtype)
    logits = ng.axes_with_order(model.applied(x, False), [*model.label_axes(x), model.outputs])
    if coding.classes is not None:
        return {"logits": logits}, {"input": given}
    return {"prediction": logits * coding.target_spread + coding.target_mean}, {"input": given}


def export(options: Namespace, recipes: Sequence[Recipe]) -> None:
    from ngraph.frontends import onnx  # an extra

    checkpoint = checkpoints.read(options.checkpoint, recipes)
    options.outputs.claim(options.output, options.checkpoint)
    coding = checkpoint.coding
    facts = {"recipe": checkpoint.recipe.name, "classes": coding.classes, "table": coding.table}
    metadata = {
        name: x if isinstance(x, str) else json.dumps(x)
        for name, x in facts.items()
        if x is not None
    }
    onnx.export(*_graph(checkpoint.model()), options.output, dynamic=["N"], metadata=metadata)
