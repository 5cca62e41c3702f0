"""`python signalled.py SIGNAL ARGUMENTS...` is the command, but gets that signal in step 7."""

import itertools
import os
import signal
import sys

from ngraph.cli.main import main
from ngraph.cli.model import Model

if __name__ == "__main__":
    inputs, calls = Model.inputs, itertools.count(1)

    def signalling(self, features):
        if next(calls) == 9:  # Each epoch must have three steps and a test.
            number = int(sys.argv[1])
            # Windows has no SIGKILL, and there `os.kill` runs no handler.
            signal.raise_signal(number) if number in signal.valid_signals() else os._exit(number)
        return inputs(self, features)

    Model.inputs = signalling
    sys.exit(main(sys.argv[2:]))
