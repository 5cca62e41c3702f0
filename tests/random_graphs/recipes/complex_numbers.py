"""Complex numbers and Fourier transforms, between real operands and a real result."""

from tests.random_graphs.builder import require
from tests.random_graphs.recipes.table import recipe


def _complex(g, x):
    """A number in the right half of the ring from 0.5 to 3, far from every cut and pole."""
    y = g.partner(x)
    return g.let(f"(1.5 + ng.sin({g.real(x)}) / 2) + 1j * ng.cos({g.real(y)})", "z")


def _part(g, source):
    return g.one_of(f"({source}).real", f"({source}).imag", f"ng.square(abs({source}))")


@recipe(0.5)
def complex_function(g):
    z = _complex(g, g.tensor())
    name = g.one_of("exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tanh", "sign")
    return _part(g, g.one_of(f"ng.{name}({z})", f"{z} ** 3 / {z}.conj()", f"{z} ** {z}"))


@recipe(0.4)
def complex_reduction(g):
    z = _complex(g, g.small(64, rank=1))
    name = g.one_of(*z.axes)
    folds = [f"ng.{fold}({z} / 2, over={name!r})" for fold in ("sum", "cumsum", "prod", "flip")]
    return _part(g, g.one_of(*folds, f"ng.dot({z}, ng.exp({z}), over={name!r})"))


@recipe(0.6)
def fourier(g):
    x = g.tensor(rank=1)
    name = g.one_of("fftn", "ifftn", "rfftn", "irfftn")
    x = g.let(f"ng.sin({g.real(x)})") if name == "rfftn" else _complex(g, x)
    over = g.some(x.axes, least=1)
    require(all(n > 1 for n in over.values()))
    lengths = [g.length(1, 4, 7) if g.chance(0.4) else None for _ in over]
    norm = g.one_of("backward", "ortho", "forward")
    spectrum = f"ng.fft.{name}({x}, {lengths}, {list(over)}, {norm!r})"
    return _part(g, f"ng.fft.fftshift({spectrum})" if g.chance(0.3) else spectrum)
