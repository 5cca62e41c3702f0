from tests.random_graphs.builder import MOST_ELEMENTS, require, size
from tests.random_graphs.recipes.table import recipe


def _reduced(g, empty=True):
    """An operand, and the names of some of its axes."""
    x = g.tensor(1)
    over = g.some(x.axes, 1)
    if g.chance(0.6):
        over = dict([over.popitem()])
    require(empty or all(over.values()))
    return x, list(over)


@recipe(4)
def fold(g):
    name = g.one_of("sum", "sum", "sum", "max", "min", "mean")
    x, over = _reduced(g, empty=name == "sum" or not g.smooth)
    if g.chance(0.7):
        return f"ng.{name}({x}, over={over})"
    kept = g.shuffled({name: n for name, n in x.axes.items() if name not in over})
    return f"ng.{name}({x}, out_axes={kept})"


@recipe(0.7)
def prod(g):
    x, over = _reduced(g)
    count = size({name: x.axes[name] for name in over})
    factors = x if count <= 8 else f"1 + ng.sin({x}) / {count // 4}"
    return f"ng.prod({factors}, over={over})"


@recipe()
def statistic(g):
    x, over = _reduced(g, empty=not g.smooth)
    return f"ng.{g.one_of('variance', 'squared_L2', 'L1_norm', 'L2_norm')}({x}, over={over})"


@recipe(2)
def normalized(g):
    x, over = _reduced(g, empty=False)
    name = g.one_of("logsumexp", "log_softmax", "layer_norm", "rms_norm", "norm", "std")
    return f"ng.{name}({x}, over={over})"


@recipe()
def running(g):
    x, over = _reduced(g)
    return g.one_of(f"ng.cumsum({x}, {over[0]!r})", f"ng.flip({x}, {over})")


@recipe(0.7)
def softmax_cross_entropy(g):
    x, [name, *_] = _reduced(g, empty=False)
    labels = g.exactly({other: n for other, n in x.axes.items() if other != name})
    return f"ng.softmax_cross_entropy({x}, {g.indices(labels, x.axes[name])}, {name!r})"


@recipe(0.3)
def count(g):
    x, over = _reduced(g)
    batch = f"ng.batch_size(ng.rename({x}, {{{over[0]!r}: 'N'}}))"
    if "N" in x.axes or g.chance(0.5):
        return f"{x} / (1 + ng.tensor_size({x}, over={over}))"
    return f"{x} / (1 + {batch})"


@recipe()
def locate(g):
    x, over = _reduced(g, empty=False)
    return f"ng.{g.one_of('argmax', 'argmin')}({x}, over={over})"


@recipe(6)
def dot(g):
    x = g.tensor(1)
    if g.chance(0.4):
        y = g.partner(x)
    else:
        y = g.input(g.extended(g.some(x.axes, 1), g.one_of(0, 1, 1, 1, 2)))
        require(all(x.axes.get(name, n) == n for name, n in y.axes.items()))
    require(size(x.axes | y.axes) <= 100 * MOST_ELEMENTS)
    x, y = g.one_of((x, y), (y, x))
    shared = {name: n for name, n in x.axes.items() if name in y.axes}
    over = f", over={list(g.some(shared))}" if g.chance(0.4) else ""
    # Scaling keeps a chain of products from saturating all that follows it.
    return f"ng.dot({x}, {y}{over}){g.one_of('', ' * 0.125')}"


@recipe(1.5)
def softmax(g):
    x, over = _reduced(g)
    return f"ng.softmax({x}, over={over})"


@recipe()
def cross_entropy_multi(g):
    x, over = _reduced(g, empty=not g.smooth)
    # The fused form's slope ignores its cap, so finite differences need small logits.
    y = f"ng.softmax({g.bounded(x) if g.smooth else x}, over={over})"
    t = f"ng.softmax({g.exactly(x.axes)}, over={over})"
    kept = {name: n for name, n in x.axes.items() if name not in over}
    flag = g.one_of("", "", ", usebits=True", ", enable_softmax_opt=False")
    return f"ng.cross_entropy_multi({y}, {t}, out_axes={kept}{flag})"


@recipe(0.7)
def cross_entropy_binary(g):
    x = g.tensor()
    operands = f"ng.sigmoid({g.bounded(x)}), ng.sigmoid({g.within(x.axes)})"
    operands += g.one_of("", "", ", enable_sig_opt=False", ", enable_diff_opt=False")
    if g.chance(0.5):
        return f"ng.cross_entropy_binary_inner({operands})"
    return f"ng.cross_entropy_binary({operands}, out_axes={g.some(x.axes)})"


@recipe()
def one_hot(g):
    x = g.tensor()
    name = g.unused_name(x.axes)
    length = g.lengths.get(name, 3)
    return f"ng.one_hot({g.indices(x, length)}, ng.make_axis({length}, {name!r}))"
