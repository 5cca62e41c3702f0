"""The index checks of steps that the host has not waited for.

A step is launched only once the one before it has passed its checks, so none runs after a failure.
Checks mostly come early in a step, and the device is busy with the rest of it in the meantime.
"""

import atexit
import functools
from collections.abc import Callable
from dataclasses import dataclass

from ngraph.util.dtypes import Array
from ngraph_cuda.drivers import Driver
from ngraph_cuda.drivers.base import Event
from ngraph_cuda.status import FAILURE_BYTES

_LATE = "This comes from an earlier call, which did not wait for the device."


@dataclass(eq=False)
class Outcome:
    """How the checks of one step ended. `explain` makes the error for a status."""

    explain: Callable[[Array], Exception]
    # The status, once it is known to be that of a failure.
    failure: Array | None = None

    def raise_failure(self) -> None:
        if self.failure is not None:
            error = self.explain(self.failure)
            error.add_note(_LATE)
            raise error


class Backlog:
    """A transformer has one. Use it while the driver is entered."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        # That of the one step whose status may not have reached the host yet.
        self.open: Outcome | None = None

    @functools.cached_property
    def _event(self) -> Event:
        return self._driver.event()

    @functools.cached_property
    def _status(self) -> Array:
        return self._driver.pinned(FAILURE_BYTES)

    def add(self, outcome: Outcome, status_address: int) -> None:
        """Call it after `settle`, once the next step's last check has been launched."""
        self._driver.download(self._status, status_address)
        self._event.record()
        self.open = outcome
        _unsettled.add(self)

    def settle(self) -> None:
        """Wait until the latest step has its arguments and has been checked. This raises once."""
        if (outcome := self.open) is not None:
            self._event.wait()
            if self._status.any():
                outcome.failure = self._status.copy()
            self.open = None
            _unsettled.discard(self)
            outcome.raise_failure()

    def require_passed(self, outcome: Outcome) -> None:
        """The results of a step that failed hold nothing, so each use of one raises."""
        if outcome is self.open:
            self.settle()
        outcome.raise_failure()


_unsettled: set[Backlog] = set()


@atexit.register
def _report_last_steps() -> None:
    """Python prints the error of a step that nothing has waited for."""
    for backlog in list(_unsettled):
        with backlog._driver:
            backlog.settle()
