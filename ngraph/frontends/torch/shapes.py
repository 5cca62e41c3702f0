"""Which lengths a graph that PyTorch has traced holds for."""

from collections.abc import Iterable, Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis


class Shapes:
    """`dims` are the traced lengths, as integers or as PyTorch's symbols."""

    def __init__(self, dims: Iterable[Any]) -> None:
        dims = list(dims)
        symbolic = [n.node for n in dims if isinstance(n, torch.SymInt)]
        self._environment: Any = symbolic[0].shape_env if symbolic else None
        self._dims = [n.node.expr if isinstance(n, torch.SymInt) else n for n in dims]

    def _conditions(self, symbols: Any) -> list[Any]:
        known = self._environment
        if known is None:
            return []
        found = [guard.expr for guard in known.guards]
        found += [sympy.Eq(*pair) for pair in known.replacements.items()]
        for symbol in symbols:
            bounds = known.var_to_range[symbol]
            found += [symbol >= bounds.lower] if bounds.lower.is_Integer else []
            found += [symbol <= bounds.upper] if bounds.upper.is_Integer else []
        return [x for x in found if x.free_symbols and x.free_symbols <= symbols]

    def admit(self, lengths: Sequence[Any]) -> bool:
        """Open lengths keep a guard for each question, so our trace holds where PyTorch's does."""
        pairs = list(zip(self._dims, lengths, strict=True))
        values = {dim: n for dim, n in reversed(pairs) if isinstance(dim, sympy.Symbol)}

        def value(x: Any) -> Any:
            return x if isinstance(x, int) else sympy_interp(PythonReferenceAnalysis, values, x)

        return all(
            value(dim) == n
            for dim, n in pairs
            if isinstance(dim, int) or dim.free_symbols <= values.keys()
        ) and all(map(value, self._conditions(values.keys())))
