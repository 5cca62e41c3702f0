"""How PyTorch is to write the operators that have no translation in terms of those that have."""

import functools
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from ngraph.frontends.torch import operators  # noqa: F401  (this fills the table)
from ngraph.frontends.torch.registry import DECOMPOSED, find


def _extra() -> dict[Any, Any]:
    return dict(get_decompositions([getattr(torch.ops.aten, name) for name in DECOMPOSED]))


@functools.cache
def _table() -> dict[Any, Any]:
    known = dict(torch.export.default_decompositions().materialize()) | _extra()
    return {target: rule for target, rule in known.items() if find(target) is None}


def for_export() -> dict[Any, Any]:
    return dict(_table())


@functools.cache
def for_autograd() -> dict[Any, Any]:
    """Autograd takes apart the composite operators itself, and leaves backward ones to this."""
    known = dict(core_aten_decompositions()) | _extra()
    return {
        target: rule
        for target, rule in known.items()
        if find(target) is None
        and not target.has_kernel_for_dispatch_key("CompositeImplicitAutograd")
    }
