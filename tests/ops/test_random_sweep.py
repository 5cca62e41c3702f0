"""Every public random op against SciPy: its bounds, its distribution and its independence."""

import functools
import inspect
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from ml_dtypes import finfo
from scipy import stats

import ngraph as ng
import ngraph.numpy
from ngraph import draws, nn
from ngraph.nn import functional

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = [f"{sign}int{bits}" for bits in (64, 32, 16, 8) for sign in ("", "u")]
INF, SIZE = np.inf, 4096
# How many standard errors a statistic may be off by.
ERRORS = 5
# These only make keys or layers.
NOT_DRAWS = ng.key, ng.split_key, nn.add_lora


def is_random(name, x):
    if not callable(x) or name.startswith("_") or x in NOT_DRAWS:
        return False
    homes = r"ngraph\.(draws|ops\.random|ops\.sampling|nn\.dropout)"
    parameters = inspect.signature(x).parameters.values() if inspect.isfunction(x) else ()
    asks = any("dropout" in p.name or (p.name, p.default) == ("key", None) for p in parameters)
    is_at_home = re.match(homes, getattr(x, "__module__", ""))
    return asks or is_at_home or re.search("dropout|rand|gumbel|rrelu", name.lower())


OPS = {
    prefix + name: getattr(space, name)
    for prefix, space in [
        ("", ng),
        ("", draws),
        ("xp.", ngraph.numpy),
        ("nn.", nn),
        ("F.", functional),
    ]
    for name in dir(space)
    if is_random(name, getattr(space, name))
}


class Law(NamedTuple):
    """That of `loc + scale * standard`, which spares SciPy the ends of the range."""

    standard: object
    loc: float = 0
    scale: float = 1


class Reference(NamedTuple):
    # From the parameters to a `Law`.
    law: Callable
    # From the limits of a dtype to tuples of parameters. The first is an ordinary one.
    cases: Callable
    # From the op, a tensor of ones and the parameters to draws along its last axis.
    call: Callable = lambda op, x, *parameters, **key: op(x, *parameters, **key)
    dtypes: list = FLOATS
    takes_tensors: bool = True


def choices(logits):
    logits = np.array(logits)
    weights = logits == INF if INF in logits else np.exp(logits / 2 - logits.max() / 2) ** 2
    places = np.flatnonzero(weights)
    return Law(stats.rv_discrete(values=(places, weights[places] / weights.sum()))())


@functools.cache
def dropped(rate):
    return Law(stats.bernoulli(1 - rate), 0, 1 / (1 - rate) if rate < 1 else 1)


def dropping(axes=0, is_layer=False):
    """The last `axes` share a draw."""

    def call(op, x, rate, **key):
        if not axes:
            return op(rate)(x) if is_layer else op(x, rate, True, **key)
        images = x.reshape(1, -1, *[1] * axes)
        return (op(rate)(images) if is_layer else op(images, rate)).reshape(x.shape)

    return Reference(
        dropped,
        lambda _: [(0.5,), (0,), (1,), (2**-7,), (1 - 2**-7,)],
        call,
        takes_tensors=not (axes or is_layer),
    )


def attending(keyword):
    """Each query has one key, whose weight of 1 is dropped or scaled."""

    def call(op, x, rate):
        lone = x[:1].reshape(1, 1, 1)
        return op(x.reshape(1, -1, 1), lone, lone, **{keyword: rate}).reshape(x.shape)

    return dropping()._replace(call=call, takes_tensors=False)


def integers(low, high):
    """A wide span is as good as continuous."""
    span = int(high) - int(low)
    return Law(stats.randint(0, span), low) if span < 2**20 else Law(stats.uniform(), low, span)


def truncated(low, high, loc, scale):
    a, b = low / scale - loc / scale, high / scale - loc / scale
    if b - a < 1e-4:
        return Law(stats.uniform(), low, high - low)
    # Far in the tail the density is exponential.
    return Law(stats.expon(), low, scale / a) if a > 1e3 else Law(stats.truncnorm(a, b), loc, scale)


def nearly_normal(law, mean):
    return Law(law(mean)) if mean < 1e6 else Law(stats.norm(), mean, mean**0.5)


def gamma(alpha, scale):
    standard, loc, spread = nearly_normal(stats.gamma, alpha)
    return Law(standard, loc * scale, spread * scale)


REFERENCES = {
    "uniform": Reference(
        lambda low, high: Law(stats.uniform(-1, 2), low / 2 + high / 2, high / 2 - low / 2),
        lambda f: [
            (0, 1),
            (2, 5),
            (-1000, 0),
            (1, 1 + 8 * f.eps),
            (-f.max, f.max),
            (0, f.tiny * 64),
        ],
    ),
    "normal": Reference(
        lambda loc, scale: Law(stats.norm(), loc, scale),
        lambda f: [
            (1, 3),
            (0, f.max / 8),
            (0, f.tiny * 64),
            (-f.max / 2, f.max / 16),
            (1, f.eps * 8),
        ],
    ),
    "truncated_normal": Reference(
        truncated,
        lambda f: [
            (-1, 4, 1, 2),
            (-INF, INF, 0, f.max / 8),
            (-f.max, f.max, 0, f.max),
            (-f.max, f.max, f.max, f.max),
            (-INF, -8, 0, 1),
            (0, INF, -2048, 1),
            (0, f.tiny * 64, 0, 1),
            (1, 1 + 8 * f.eps, 0, 1),
        ],
    ),
    "exponential": Reference(
        lambda scale: Law(stats.expon(), 0, scale), lambda f: [(3,), (f.tiny * 64,), (f.max / 32,)]
    ),
    "gamma": Reference(
        gamma,
        lambda f: [
            (2.5, 2),
            (0.05, 1),
            (1, f.max / 32),
            (3, f.tiny * 64),
            (f.max / 2, 1),
            (1e4, 1),
        ],
    ),
    "beta": Reference(
        lambda a, b: Law(stats.beta(a, b) if a > 1e-30 else stats.bernoulli(a / (a + b))),
        lambda f: [(2, 5), (0.5, 0.5), (0.05, 3), (1e4, 1), (1e4, 3e4), (f.tiny, 3 * f.tiny)],
    ),
    "bernoulli": Reference(
        lambda p: Law(stats.bernoulli(p)), lambda f: [(0.3,), (0,), (1,), (f.tiny,), (1 - 2**-7,)]
    ),
    "poisson": Reference(
        lambda rate: nearly_normal(stats.poisson, rate),
        lambda f: [(4,), (0,), (0.01,), (9.9,), (10,), (300,), (min(f.max, 1e17),)],
    ),
    "randint": Reference(
        integers,
        lambda i: [(3, 12), (i.min, i.max), (i.min, i.min + 1), (i.max - 3, i.max)],
        lambda op, x, low, high, **key: op(x, low, high, x.dtype, **key),
        INTEGERS,
    ),
    "categorical": Reference(
        lambda *logits: choices(logits),
        lambda f: [
            (0, 1, 2, 0.5),
            (-min(f.max, 1e9),) * 4,
            (f.max, -f.max, f.max, 0),
            (-INF, -f.max, -INF, -f.max),
            (INF, 0, f.max, INF),
            tuple(1 / f.eps + np.arange(4)),
        ],
        lambda op, x, *logits, **key: op(ng.stack([x * z for z in logits], -1), **key),
    ),
    # Where the first of five lands.
    "permutation": Reference(
        lambda: Law(stats.randint(0, 5)),
        lambda _: [()],
        lambda op, x, **key: ng.argmin(op((*x.shape, 5), **key), axis=-1),
        ["int64"],
        takes_tensors=False,
    ),
    "dropout": dropping(),
    "F.dropout": dropping(),
    "attention": attending("dropout"),
    "F.scaled_dot_product_attention": attending("dropout_p"),
    "nn.Dropout": dropping(is_layer=True),
    **{f"F.dropout{n}d": dropping(n) for n in (1, 2, 3)},
    **{f"nn.Dropout{n}d": dropping(n, is_layer=True) for n in (1, 2, 3)},
}


class Limits(NamedTuple):
    max: float
    tiny: float
    eps: float


def limits(dtype):
    if dtype in INTEGERS:
        return np.iinfo(dtype)
    info = finfo(dtype)
    return Limits(float(info.max), float(info.tiny), float(info.eps))


def assert_follows(x, law, case):
    """The bounds, two moments and some quantiles, allowing for the rounding of `x` to its dtype."""
    standard, loc, scale = law
    if x.dtype.kind in "biu":
        z, slack = (x.astype(object) - int(loc)).astype(float) / scale, 0
    else:
        z, f = x.astype(float) / scale - loc / scale, limits(x.dtype.name)
        slack = f.eps * (abs(x.astype(float)) / scale) + f.eps * (f.tiny / scale)
    least, most = standard.support()
    assert np.isfinite(z).all() and (z >= least - slack).all() and (z <= most + slack).all(), case

    with np.errstate(all="ignore"):
        mean, variance, kurtosis = map(float, standard.stats("mvk"))
    rounding, deviation = np.sqrt(np.mean(np.square(slack))), variance**0.5
    assert abs(z.mean() - mean) <= ERRORS * deviation / x.size**0.5 + rounding, case
    if variance > 1e-30:
        error = ERRORS * deviation * ((kurtosis + 3) / x.size) ** 0.5 / 2
        assert abs(z.std() - deviation) <= error + rounding, case

    edges = standard.ppf([0.002, 0.1, 0.3, 0.5, 0.7, 0.9, 0.998])
    counts = stats.binom.interval(1 - 1e-6, x.size, standard.cdf(edges))
    for edge, fewest, utmost in zip(edges, *counts):
        assert np.sum(z + slack <= edge) <= utmost and np.sum(z - slack <= edge) >= fewest, case


def assert_independent(rows):
    """No two rows are correlated, nor is a row with itself or another a few places on."""
    ranks = {name: stats.zscore(stats.rankdata(np.float64(x))) for name, x in rows.items()}
    for (a, x), (b, y) in itertools.combinations_with_replacement(ranks.items(), 2):
        for shift in (1, 2, SIZE // 2 - 1) if a == b else (-1, 0, 1):
            assert abs(x @ np.roll(y, shift)) < ERRORS * SIZE**0.5, (a, b, shift)


def test_every_random_op_has_a_reference():
    assert OPS.keys() == REFERENCES.keys()


def keywords(name):
    return [
        p.name for p in inspect.signature(OPS[name]).parameters.values() if p.kind is p.KEYWORD_ONLY
    ]


def in_each_dtype():
    for name, reference in REFERENCES.items():
        for dtype in reference.dtypes:
            marks = [] if dtype == reference.dtypes[0] else [pytest.mark.slow]
            yield pytest.param(name, dtype, marks=marks)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize(("name", "dtype"), list(in_each_dtype()))
def test_bounds_and_moments(default, name, dtype):
    op, (law, cases, call, _, takes_tensors) = OPS[name], REFERENCES[name]
    cases, ones = np.array(cases(limits(dtype)), dtype), np.ones(SIZE, dtype)
    ng.seed(1)
    if takes_tensors:
        # Equal rows of parameters must not give equal rows of draws.
        columns = np.concatenate([cases, cases[:1]]).T[..., None]
        *rows, again = ng.jit(lambda *given: call(op, *given))(ones, *columns)
        assert_independent({"first": rows[0], "again": again})
    else:
        rows = ng.jit(lambda x: [call(op, x, *case) for case in cases.tolist()])(ones)

    for x, case in zip(rows, cases.tolist(), strict=True):
        assert x.dtype == dtype or x.dtype.kind in "bi"
        assert_follows(x, law(*case), case)
        if name in ("uniform", "truncated_normal"):
            least, most = float(x.min()), float(x.max())
            assert case[0] <= least and (most < case[1] if name == "uniform" else most <= case[1])


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", REFERENCES)
def test_draws_are_independent(default, name):
    op, (law, cases, call, [dtype, *_], _) = OPS[name], REFERENCES[name]
    case = cases(limits(dtype))[0]

    def lanes(x):
        return ng.vmap(lambda _: call(op, x, *case))(ng.arange(2))

    @ng.jit
    def step(x):
        return ng.scan(lambda *_: (0, lanes(x)), 0, ng.arange(2))[1], call(op, x, *case)

    ng.seed(2)
    rows = {}
    for n in range(2):
        looped, rows[f"call {n}"] = step(np.ones(SIZE, dtype))
        rows |= {f"call {n}, step {i}, lane {j}": looped[i, j] for i, j in np.ndindex(2, 2)}

    assert_independent(rows)
    assert_follows(np.concatenate(list(rows.values())), law(*case), case)


@pytest.mark.slow_on("cpu")
@pytest.mark.parametrize("name", [name for name in REFERENCES if "key" in keywords(name)])
def test_split_keys_are_independent_and_a_key_repeats(default, name):
    op, (_, cases, call, [dtype, *_], _) = OPS[name], REFERENCES[name]
    case, keys = cases(limits(dtype))[0], ng.split_key(ng.key(3), 3)[[0, 1, 2, 0]]

    step = ng.jit(lambda x, keys: ng.vmap(lambda key: call(op, x, *case, key=key))(keys))
    *rows, again = step(np.ones(SIZE, dtype), keys)

    assert_independent(dict(enumerate(rows)))
    assert np.array_equal(again, rows[0])


@pytest.mark.slow_on("cpu")
def test_the_ops_of_one_step_are_independent(default):
    names = [
        "uniform",
        "normal",
        "exponential",
        "bernoulli",
        "categorical",
        "dropout",
        "nn.Dropout",
    ]

    def twice(x):
        return {
            f"{name} {n}": call(OPS[name], x, *cases(limits("float64"))[0])
            for name in names
            for _, cases, call, _, _ in [REFERENCES[name]]
            for n in range(2)
        }

    ng.seed(4)
    assert_independent(ng.jit(twice)(np.ones(SIZE)))
