"""The array API's `fft` extension, and the rest of `numpy.fft`: the functions of `ngraph.fft`."""

from ngraph.fft import *  # noqa: F403
from ngraph.fft import __all__ as __all__
