"""The tests that every back end must pass. Expected values come from NumPy and arithmetic."""

from ngraph.testing.backend_suite.calls import Calls
from ngraph.testing.backend_suite.control import Control
from ngraph.testing.backend_suite.elementwise import Elementwise
from ngraph.testing.backend_suite.movement import Movement
from ngraph.testing.backend_suite.reductions import Folds


class BackendSuite(Elementwise, Folds, Movement, Control, Calls):
    """The tests of a back end. Subclass this, and set `backend` to the back end's name.

    pytest runs a subclass whose name starts with `Test`, and unittest one that also extends
    `TestCase`. To give the transformer options, override `make_transformer`.
    """
