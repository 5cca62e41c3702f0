"""A check that the tensor IR is well formed."""

from ngraph import ir
from ngraph.ir import Function, Node
from ngraph.ir.affine import Index
from ngraph.ir.scalar_functions import COMPARISONS, NUMPY_FORMS
from ngraph.util.dtypes import BOOL, INT64, is_half


class MalformedIR(AssertionError):
    """A fault in the compiler, never in the user's program."""


def _types(nodes: tuple[Node, ...]) -> list[object]:
    return [(node.shape, node.dtype) for node in nodes]


def _map_is_valid(node: Node, function: str) -> bool:
    dtypes = [x.dtype for x in node.inputs]
    if any(x.shape != node.shape for x in node.inputs):
        return False
    if function == "cast":
        return len(dtypes) == 1
    if function == "select":
        return dtypes == [BOOL, node.dtype, node.dtype]
    result = BOOL if function in COMPARISONS else dtypes[0]
    uniform = len(set(dtypes)) == 1 and not is_half(dtypes[0])
    return function in NUMPY_FORMS and uniform and node.dtype == result


def _lies_inside(index: Index, whole: Node, part: Node) -> bool:
    return all(i.typically_within(length, part.shape) for i, length in zip(index, whole.shape))


def _indexes(dims: tuple[int | None, ...], x: Node, indices: Node) -> bool:
    kept = all(dim is None or indices.shape[dim] == n for dim, n in zip(dims, x.shape))
    return kept and len(dims) == len(x.shape) and dims.count(None) == 1 and indices.dtype == INT64


def _fits_its_bodies(control: ir.Control, inputs: tuple[Node, ...]) -> bool:
    given, results = [(x.shape, x.dtype) for x in inputs], list(control.types)
    carries = len(results) if isinstance(control, ir.While) else 0
    if isinstance(control, ir.Scan):
        carries = control.carry_count
        for types, end in ((given, carries + control.xs_count), (results, len(results))):
            if any(shape[:1] != (control.length,) for shape, _ in types[carries:end]):
                return False
            types[carries:end] = [(shape[1:], dtype) for shape, dtype in types[carries:end]]
    elif given[0] != ((), BOOL):
        return False
    signature = given[isinstance(control, ir.Cond) :], results
    return given[:carries] == results[:carries] and all(
        (_types(body.inputs), _types(body.outputs)) == signature for body in control.bodies
    )


def _is_valid(node: Node, function: Function) -> bool:
    inputs = node.inputs
    same_dtype = all(x.dtype == node.dtype for x in inputs)
    match node.primitive:
        case ir.Input():
            return node in function.inputs
        case ir.Constant(data):
            return len(data) == node.nbytes
        case ir.Iota():
            return len(node.shape) == 1
        case ir.Map(name):
            return _map_is_valid(node, name)
        case ir.View(index):
            covered = inputs[1].shape == () if inputs[1:] else _lies_inside(index, inputs[0], node)
            return same_dtype and len(index) == len(inputs[0].shape) and covered
        case ir.Reshape():
            return same_dtype and node.size == inputs[0].size
        case ir.Reduce(_, dims):
            kept = tuple(n for dim, n in enumerate(inputs[0].shape) if dim not in dims)
            return same_dtype and node.shape == kept and inputs[0].size > 0
        case ir.Contract(left, right):
            lengths = {
                *zip(left + right, inputs[0].shape + inputs[1].shape),
                *enumerate(node.shape),
            }
            summed = [
                {label for label in side if label >= len(node.shape)} for side in (left, right)
            ]
            return same_dtype and len(lengths) == len({*left, *right}) and summed[0] == summed[1]
        case ir.Concatenate(dim):
            rests = {x.shape[:dim] + x.shape[dim + 1 :] for x in (node, *inputs)}
            length = sum(x.shape[dim] for x in inputs)
            return same_dtype and len(rests) == 1 and node.shape[dim] == length
        case ir.UpdateSlice(index):
            return same_dtype and node.shape == inputs[0].shape and _lies_inside(index, *inputs)
        case ir.CheckIndices() | ir.CumulativeSum():
            return same_dtype and node.shape == inputs[0].shape
        case ir.Gather(dims):
            x, indices = inputs
            return _indexes(dims, x, indices) and (node.shape, node.dtype) == (
                indices.shape,
                x.dtype,
            )
        case ir.Scatter(dims, _):
            base, indices, updates = inputs
            fits = (updates.shape, updates.dtype) == (indices.shape, base.dtype)
            return fits and _indexes(dims, base, indices) and node.shape == base.shape
        case ir.Result(position):
            owner = inputs[0].primitive
            return isinstance(owner, ir.MultiResult) and owner.types[position] == (
                node.shape,
                node.dtype,
            )
        case ir.After():
            return _types((node,)) == _types(inputs[:1])
        case ir.Control():
            return _fits_its_bodies(node.primitive, inputs)
    # The rest, and the scheduler's own primitives, put no conditions on their inputs.
    return True


def verify(function: Function, stage: str, like: Function | None = None) -> None:
    """Raise if a node is malformed, or if the signature is not that of `like`."""
    for node in function.nodes:
        if not _is_valid(node, function):
            raise MalformedIR(f"after {stage}: {node} of {list(node.inputs)}, from {node.source}")
        for body in getattr(node.primitive, "bodies", ()):
            verify(body, stage)
    if like and (
        function.inputs != like.inputs or _types(function.outputs) != _types(like.outputs)
    ):
        raise MalformedIR(f"{stage} changed the signature")
