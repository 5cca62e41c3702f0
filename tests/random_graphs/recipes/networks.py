"""Convolution, pooling, attention and CTC."""

from typing import NamedTuple

from tests.random_graphs.builder import MOST_ELEMENTS, require, size
from tests.random_graphs.recipes.table import recipe


class Window(NamedTuple):
    length: int
    taps: int
    stride: int
    padding: tuple
    dilation: int

    @property
    def outputs(self):
        span = self.dilation * (self.taps - 1) + 1
        return (self.length + sum(self.padding) - span) // self.stride + 1


def _window(g, length, pools=False):
    require(length)
    while True:
        taps = g.one_of(1, 2, 2, 3, 3, 4)
        # A pooling window must hold an element.
        padding = tuple(g.rng.randrange(taps if pools else 4) for _ in range(2))
        padding = g.one_of((0, 0), (padding[0], padding[0]), padding)
        dilation = 1 if pools else g.one_of(1, 1, 2, 3)
        window = Window(length, taps, g.one_of(1, 1, 2, 3), padding, dilation)
        if window.outputs > 0:
            return window


def _settings(g, windows, *fields):
    settings = {field: {key: getattr(w, field) for key, w in windows.items()} for field in fields}
    if g.chance(0.15):
        settings["padding"] = "same"
    return ", ".join(f"{field}={value!r}" for field, value in settings.items())


@recipe(1.5)
def conv(g):
    x = g.tensor(g.one_of(1, 2, 3))
    names = list(g.shuffled(x.axes))
    count = min(len(names), g.one_of(1, 2, 2))
    windows = {name: _window(g, x.axes[name]) for name in names[:count]}
    shared = g.some({name: x.axes[name] for name in names[count:]})
    over = list(g.some(shared, min(len(shared), 1)))
    taps = dict(zip(windows, (name for name in "RSTUVWX" if name not in x.axes)))
    axes = shared | {taps[name]: w.taps for name, w in windows.items()}
    if g.chance(0.8):
        axes[g.unused_name(x.axes)] = g.length(1, 2, 3, 8, 17)
    require(size(axes) <= MOST_ELEMENTS and size(x.axes | axes) <= 20 * MOST_ELEMENTS)
    settings = _settings(g, windows, "stride", "padding", "dilation")
    return f"ng.conv({x}, {g.shaped(g.shuffled(axes))}, over={over}, window={taps}, {settings})"


@recipe(0.6)
def positional_conv(g):
    groups, channels, filters = g.one_of(1, 1, 2, 3), g.one_of(1, 2, 5), g.one_of(1, 2, 9)
    windows = {2 + n: _window(g, g.length(3, 6, 11)) for n in range(g.one_of(1, 2))}
    lengths = [g.length(1, 3), groups * channels, *(w.length for w in windows.values())]
    taps = [groups * filters, channels, *(w.taps for w in windows.values())]
    x, w = (f"ng.positional({g.shaped(dict(zip('EFGH', shape)))})" for shape in (lengths, taps))
    return g.named(f"ng.conv({x}, {w}, {_settings(g, windows, 'stride', 'padding', 'dilation')})")


@recipe(1.3)
def pool(g):
    x = g.tensor(1)
    names = list(g.some(x.axes, 1))[:2]
    windows = {name: _window(g, x.axes[name], pools=True) for name in names}
    sizes = {name: w.taps for name, w in windows.items()}
    settings = _settings(g, windows, "stride", "padding")
    return f"ng.{g.one_of('max_pool', 'avg_pool')}({x}, {sizes}, {settings})"


def _legacy_windows(g, letters, pools=False):
    windows, parameters = [], {}
    for letter in letters:
        w = _window(g, g.one_of(1, 2, 3) if letter in "cd" else g.length(2, 5, 8), pools)
        w = w._replace(padding=(max(w.padding),) * 2)
        windows.append(w)
        settings = {"str": w.stride, "pad": w.padding[0], "dil": w.dilation}
        parameters |= {f"{key}_{letter}": value for key, value in settings.items()}
    return windows, parameters


@recipe(0.8)
def legacy_convolution(g):
    windows, parameters = _legacy_windows(g, "dhw")
    lengths, taps, *_ = zip(*windows)
    channels, filters, batch = g.one_of(1, 2, 3), g.one_of(1, 2, 5), g.length(1, 2, 4)
    image = dict(zip("CDEFN", [channels, *lengths, batch]))
    maps = dict(zip("BDEFN", [filters, *(w.outputs for w in windows), batch]))
    w = g.shaped(dict(zip("CTRSB", [channels, *taps, filters])))
    if g.chance(0.5):
        return f"ng.convolution({parameters}, {g.shaped(image)}, {w}, {maps})"
    return f"ng.deconvolution({parameters}, {g.shaped(maps)}, {w}, {image})"


@recipe(0.4)
def legacy_pooling(g):
    windows, parameters = _legacy_windows(g, "cdhw", pools=True)
    parameters |= dict(zip("JTRS", (w.taps for w in windows)), op=g.one_of("max", "avg"))
    batch = g.length(1, 2, 4)
    x = g.shaped(dict(zip("CDEFN", [*(w.length for w in windows), batch])))
    axes = dict(zip("CDEFN", [*(w.outputs for w in windows), batch]))
    return f"ng.pooling({parameters}, {x}, {axes})"


@recipe(0.7)
def attention(g):
    q = g.small(1000, 1)
    require(all(q.axes.values()))
    feature, keys = g.one_of(*q.axes), {g.unused_name(q.axes): g.length(1, 3, 8, 17)}
    rest = {name: n for name, n in q.axes.items() if name != feature}
    k, v = (g.shaped(g.shuffled(g.some(rest) | keys | {feature: q.axes[feature]})) for _ in "kv")
    mask = f"{g.within(rest | keys)} > -0.3" if g.chance(0.5) else None
    axes = f"key_axis={next(iter(keys))!r}, feature_axis={feature!r}"
    return f"ng.attention({q}, {k}, {v}, {axes}, mask={mask})"


@recipe(0.25)
def ctc(g):
    steps, batch, classes = g.one_of(4, 6), g.length(1, 2, 3), g.one_of(2, 3, 5)
    activations = g.shaped({"F": steps, "N": batch, "G": classes})
    labels = f"1 + {g.indices(g.input({'H': 2 * batch}), classes - 1)}"
    # Two labels fit into three steps, even if they are equal.
    lengths = g.indices(g.input({"N": batch}), 3)
    percents = f"{75 if g.smooth else 20} + {g.indices(g.input({'N': batch}), 2)} * 25"
    return f"ng.ctc({activations}, {labels}, {percents}, {lengths})"


def _positional(g, *shape):
    return g.let(f"ng.positional({g.shaped(dict(zip('EFGH', shape)))})", "p")


def _with_gradient(g, y, *operands):
    """The names of `y` and, half of the time, of a gradient through it."""
    y = g.let(y, "p")
    if g.chance(0.5) or not (x := g.one_of(*operands)).is_float or g.unrolled:
        return g.named(y)
    require(x.dtype == "float64" or not g.smooth)
    return g.named(f"ng.deriv(ng.sum(ng.square({y})), {x})")


@recipe(0.8)
def three_by_three(g):
    """Long sums are cut along a batch or channels of 16, and so keep their windows."""
    channels, filters = g.one_of((16, 2), (3, 9), (2, 3))
    x = _positional(g, 1 if channels == 16 else 16, channels, g.length(2, 4, 5), g.length(4, 7))
    w = _positional(g, filters, channels, 3, 3)
    return _with_gradient(g, f"ng.conv({x}, {w}, padding=1)", x, w)


@recipe(0.6)
def depthwise_and_batch_norm(g):
    channels = g.one_of(2, 9, 33)
    x, w = _positional(g, 3, channels, 5, g.length(3, 6)), _positional(g, channels, 1, 3, 3)
    y = g.let(f"ng.conv({x}, {w}, padding=1, stride={g.one_of(1, 2)})", "p")
    mean, variance = (f"{y}.{name}((0, 2, 3), keepdims=True)" for name in ("mean", "var"))
    return _with_gradient(g, f"({y} - {mean}) * ng.rsqrt({variance} + 1)", x, w)


@recipe(0.8)
def banded_attention(g):
    # A NaN behind a band may go unseen.
    require(not g._wild)
    batch, queries, keys = g.length(1, 3), g.length(4, 9, 13), g.length(9, 17)
    q, k, v = (_positional(g, batch, n, 3) for n in (queries, keys, keys))
    distance = g.let(f"ng.arange({keys}) - ng.arange({queries})[:, None]", "p")
    mask = g.one_of(f"{distance} <= 0", f"{distance} > -5", f"({distance} < 3) & ({distance} > -6)")
    diagonal = f"mask=ng.eye({queries}, {keys}) == 0"
    setting = g.one_of(f"mask={mask}", f"mask={mask}", "causal=True", diagonal)
    return _with_gradient(g, f"ng.attention({q}, {k}, {v}, {setting})", q, k, v)


@recipe(0.6)
def experts(g):
    require(not g._wild)
    tokens, count, inputs, outputs = g.length(5, 14), g.one_of(2, 4), g.one_of(2, 7), g.one_of(3, 9)
    x, w = _positional(g, tokens, inputs), _positional(g, count, inputs, outputs)
    chosen = f"ng.positional({g.indices(g.input({'E': tokens, 'F': 2}), count)})"
    return _with_gradient(g, f"ng.einsum('td,tkdh->tkh', {x}, {w}[{chosen}])", x, w)
