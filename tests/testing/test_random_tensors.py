import numpy as np
from numpy.testing import assert_array_equal

import ngraph as ng
from ngraph.testing.random import RandomTensorGenerator

AXES = ng.make_axes({"A": 20, "B": 10})


def test_draws_are_those_of_random_state():
    ours, theirs = RandomTensorGenerator(3), np.random.RandomState(3)
    expected = theirs.uniform(-1, 2, (20, 10)).astype(np.float32)
    assert_array_equal(ours.uniform(-1, 2, AXES), expected, strict=True)
    assert_array_equal(ours.normal(1, 2, AXES, np.float64), theirs.normal(1, 2, (20, 10)))


def test_no_axes_give_a_scalar_array():
    assert RandomTensorGenerator().uniform(0, 1, ()).shape == ()


def test_random_integers_include_both_ends():
    drawn = RandomTensorGenerator().random_integers(-1, 1, AXES)
    assert (set(drawn.flat), drawn.dtype) == ({-1, 0, 1}, np.int8)


def test_discrete_uniform_stays_on_its_grid():
    assert set(RandomTensorGenerator().discrete_uniform(1, 2.2, 0.5, AXES).flat) == {1, 1.5, 2}


def test_reset_returns_to_the_last_seed():
    generator = RandomTensorGenerator(1)
    generator.reset(5)
    first = generator.uniform(0, 1, AXES)
    generator.reset()
    assert_array_equal(generator.uniform(0, 1, AXES), first)
    assert_array_equal(RandomTensorGenerator(5).uniform(0, 1, AXES), first)


def test_randn_abs_clip_draws_from_the_global_state():
    magnitudes = abs(np.random.RandomState(2).randn(20, 10))
    for clip_max, limit in [(0, np.inf), (1, 1)]:
        np.random.seed(2)
        drawn = RandomTensorGenerator(dtype=np.float64).randn_abs_clip(AXES, 0.5, clip_max)
        assert_array_equal(drawn, magnitudes.clip(0.5, limit))
