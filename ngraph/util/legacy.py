"""The parts of nGraph-Python that are not here, and what to use for each.

docs/legacy.md has the same list.
"""

import sys
from typing import Any

_RANKS = "run the program under mpiexec, with its optimizer in ngraph.distributed.DataParallel"
_FLEX = "use the back end 'gpu', with ng.autocast for 16 bits"
_BATCHES = "load the data yourself, and batch it with ArrayIterator or ngraph.data.Batches"
_VIA_ONNX = "convert the model to ONNX, and use ngraph.frontends.onnx.load"

BACK_ENDS = {"hetr": _RANKS, "gpuflex": _FLEX, "argon": _FLEX}

_NEON = "ngraph.frontends.neon"
_DATA_SETS = "cifar10", "cifar100", "imdb", "librispeech", "mnist", "ptb", "shakespeare"
# By what to use, the package and the names in it.
_GROUPS = [
    (_BATCHES, _NEON, ["aeon_shim", "LSUN", "TSP"]),
    (_BATCHES, f"{_NEON}.data", ["lsun", "tsp", "LSUN", "TSP"]),
    (f"import the class from {_NEON}.data", f"{_NEON}.data", _DATA_SETS),
    (_VIA_ONNX, "ngraph.frontends", ["caffe", "caffe2", "cntk", "tensorflow"]),
    ("use ngraph.frontends.onnx.load", "ngraph.frontends.onnx", ["onnx_importer"]),
    (_RANKS, "ngraph.transformers", ["hetr", "hetrtransform"]),
    (_RANKS, "ngraph.op_graph", ["comm_nodes"]),
    (_FLEX, "ngraph", ["flex"]),
    (_FLEX, "ngraph.transformers", ["flexgputransform"]),
    (
        "use ngraph.transformers.allocate_transformer with 'cpu' or 'gpu'",
        "ngraph.transformers",
        ["cputransform", "gputransform"],
    ),
    ("set a transformer's `passes`, from ngraph.ir.passes", "ngraph.transformers", ["passes"]),
    ("save graphs with ngraph.frontends.onnx.export", "ngraph.op_graph", ["serde"]),
    ("draw graphs with a computation's explain(html=...)", "ngraph.op_graph", ["tensorboard"]),
]
PATHS = {f"{package}.{name}": fix for fix, package, names in _GROUPS for name in names}


def absence(name: str, fix: str) -> str:
    return f"nGraph-Python's {name} is not part of ngraph: {fix}"


def no_attribute(module: str, name: str) -> AttributeError:
    if fix := PATHS.get(path := f"{module}.{name}"):
        return AttributeError(absence(path, fix))
    return AttributeError(f"module {module!r} has no attribute {name!r}")


class _Explainer:
    """The last finder. Python also asks it about a name that `from ... import` does not find."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if name in PATHS:
            # With a `name`, `from ... import` would replace the message by its own.
            raise ModuleNotFoundError(absence(name, PATHS[name]))


sys.meta_path.append(_Explainer)
