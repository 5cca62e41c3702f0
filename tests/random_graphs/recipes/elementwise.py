from tests.random_graphs.recipes.table import recipe


def _pair(g):
    x = g.tensor()
    y = g.number() if g.chance(0.25) else g.partner(x)
    return g.one_of((x, y), (y, x))


@recipe(5)
def any_real(g):
    names = "negative absolute square sin cos tanh sigmoid erf relu softplus log_sigmoid"
    names += " silu gelu"
    return f"ng.{g.one_of(*names.split())}({g.tensor()})"


@recipe(2)
def positive_real(g):
    name = g.one_of("sqrt", "rsqrt", "reciprocal", "log", "log1p", "safelog")
    return f"ng.{name}({g.positive(g.tensor())})"


@recipe()
def exponential(g):
    return f"ng.{g.one_of('exp', 'expm1')}({g.bounded(g.tensor())})"


@recipe()
def staircase(g):
    return f"ng.{g.one_of('floor', 'ceil', 'round', 'sign')}({g.tensor()})"


@recipe(9)
def arithmetic(g):
    name = g.one_of(*["add", "subtract", "multiply"] * 2, "maximum", "minimum")
    return f"ng.{name}{_pair(g)}"


@recipe(2)
def quotient(g):
    x = g.tensor()
    y = g.partner(x)
    divisor = g.positive(y) if y.is_float or g.smooth else y
    return f"ng.{g.one_of('divide', 'divide', 'floordivide', 'mod')}({x}, {divisor})"


@recipe(1.5)
def whole_arithmetic(g):
    x = g.tensor()
    name = g.one_of("add", "subtract", "multiply", "floordivide", "mod", "maximum", "minimum")
    dtype = g.dtype(whole=1).replace("bool", "int32")
    y = g.input(g.some(x.axes), dtype)
    return f"ng.{name}(ng.cast({x}, {dtype!r}), {y}, dtype={dtype!r})"


@recipe()
def power(g):
    x = g.tensor()
    if g.chance(0.5):
        return f"ng.power({x}, {g.one_of(0, 1, 2, 3, 4, 5)})"
    exponent = g.one_of(-1, -2, 0.5, 1.7) if g.chance(0.5) else g.bounded(g.partner(x))
    return f"ng.power({g.positive(x)}, {exponent})"


@recipe(1.5)
def comparison(g):
    names = "equal not_equal less less_equal greater greater_equal logical_and logical_or"
    return f"ng.{g.one_of(*names.split())}{_pair(g)}"


@recipe(0.5)
def predicate(g):
    return f"ng.{g.one_of('logical_not', 'isnan', 'isfinite')}({g.tensor()})"


@recipe(2)
def where(g):
    x = g.tensor()
    c = g.partner(x)
    y = g.number() if g.chance(0.3) else g.partner(x, c)
    sides = g.one_of(f"{x}, {y}", f"{y}, {x}")
    return f"ng.where({g.one_of(c, f'{c} > 0.1')}, {sides})"


@recipe(1.5)
def cast(g):
    return f"ng.cast({g.tensor()}, {g.dtype(whole=0.4)!r})"


@recipe(0.7)
def generated(g):
    x = g.tensor(1)
    ramp = f"ng.arange({x}.axes[{g.rng.randrange(len(x.axes))}], {g.one_of('int32', x.dtype)!r})"
    filled = f"ng.{g.one_of('zeros', 'ones')}({g.some(x.axes)}, {g.dtype()!r})"
    return f"{x} {g.one_of('+', '*')} {g.one_of(ramp.replace('bool', 'int64'), filled)}"


@recipe(0.4)
def variants(g):
    x = g.tensor()
    like = f"ng.{g.one_of('zeros_like', 'ones_like')}({x})"
    return g.one_of(f"ng.gelu({x}, approximate=True)", f"{like} - {g.partner(x)}")


def _key(g):
    key = f"ng.key({g.rng.randrange(99)})"
    traced = f"ng.key({g.indices(g.input({}, 'int32'), 5)})"
    # Without a key, draws depend on how the program is written.
    return g.one_of(
        *["None"] * (0 if g.unrolled else 2), key, f"ng.split_key({g.one_of(key, traced)}, 3)[1]"
    )


@recipe(0.6)
def random_draw(g):
    x = g.tensor()
    draw = f"ng.{g.one_of('uniform', 'normal')}({x}, -0.5, 1.5, key={_key(g)})"
    return f"{x} {g.one_of('+', '*')} {draw}"


@recipe(0.6)
def sampled(g):
    x = g.tensor(1)
    name, length = g.one_of(*x.axes.items())
    if length and g.chance(0.4):
        return f"ng.categorical({x}, {name!r}, key={_key(g)})"
    return f"ng.dropout({x}, {g.one_of(0.25, 0.25, 0.6, 1)}, True, key={_key(g)})"
