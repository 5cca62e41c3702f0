"""PyTorch's core operators, which export leaves in any graph, are all accounted for."""

import torch

from ngraph.frontends.torch.decompositions import for_export
from ngraph.frontends.torch.registry import find, name_of

REFUSED = {
    "nonzero.default": "the shape of its result depends on the data",
    "_native_batch_norm_legit.default": "functionalization writes its functional form for it",
    "resize_.default": "functionalization writes `resize` for it",
    "sym_storage_offset.default": "tracing gives the number itself",
}


def test_each_core_operator_is_translated_or_decomposed():
    names = [x for x in torch._C._dispatch_get_all_op_names() if x.startswith("aten::")]
    parts = [name.removeprefix("aten::").partition(".") for name in names]
    targets = [
        getattr(getattr(torch.ops.aten, x), overload or "default") for x, _, overload in parts
    ]
    core, decomposed = [x for x in targets if torch.Tag.core in x.tags], for_export()
    assert len(core) > 150
    assert {name_of(x) for x in core if find(x) is None and x not in decomposed} == set(REFUSED)
