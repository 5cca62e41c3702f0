"""Runs a program's source on axes that have no length, where it has `{"B": A + 2}`."""

import operator

import ngraph as ng
from ngraph.graph.axes import DerivedAxis


def _arithmetic(function):
    def method(self, other, order=1):
        operands = (self, other)[::order]
        sources = [x.axis if isinstance(x, Late) else ng.make_axis(abs(x)) for x in operands]
        signs = [-1 if isinstance(x, int) and x < 0 else 1 for x in operands]
        return Late(DerivedAxis("", sources, lambda a, b: function(a * signs[0], b * signs[1])))

    return method, lambda self, other: method(self, other, -1)


class Late:
    """The length that `axis` will have in a call."""

    def __init__(self, axis):
        self.axis = axis

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv)


def late_lengths(names):
    return {name: Late(ng.make_axis(name=name)) for name in names}


def _axis(length, name):
    if not isinstance(length, Late):
        return ng.make_axis(length, name)
    if length.axis.name == name:
        return length.axis
    # Through `make_axis`, a negative length is refused as it is in the fixed program.
    return DerivedAxis(name, [length.axis], lambda n: ng.make_axis(n, name).length)


def _converted(x):
    if isinstance(x, dict) and any(isinstance(length, Late) for length in x.values()):
        return ng.make_axes(map(_axis, x.values(), x))
    return x


class _WithLateAxes:
    """Stands for `ng`."""

    make_axis = staticmethod(_axis)

    def __getattr__(self, name):
        if not callable(function := getattr(ng, name)):
            return function
        return lambda *args, **kwargs: function(
            *map(_converted, args), **{key: _converted(x) for key, x in kwargs.items()}
        )


WITH_LATE_AXES = _WithLateAxes()


def late_input(axes, dtype):
    """A placeholder, and its value under `axes`. Open axes of one name must have one length."""
    axes = ng.make_axes(_converted(axes))
    own = [ng.make_axis() if isinstance(axis, DerivedAxis) else axis for axis in axes]
    x = ng.placeholder(own, dtype)
    return x, x if axes == own else ng.cast_axes(x, axes)
