"""Ctrl-C for a test's child process, sent when a step is under way and no sooner."""

import signal
import sys
import threading
import time
import traceback

# The modules whose Python drives the loops of `numpy` and `gpu`.
LOOP_DRIVERS = ("ngraph_numpy.interpreter", "ngraph_cuda.runner")


def is_in_a_step(frame):
    is_native = frame.f_code.co_name == "call" and "raise_pending" in frame.f_globals
    # On `gpu`, other threads get their turn during a call of the driver, some frames further in.
    modules = (own.f_globals.get("__name__") for own, _ in traceback.walk_stack(frame))
    return is_native or any(name in LOOP_DRIVERS for name in modules)


def interrupt_the_next_step():
    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    caller = threading.get_ident()

    def watch():
        while not is_in_a_step(sys._current_frames()[caller]):
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()
