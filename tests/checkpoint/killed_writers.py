"""For each fraction that it reads, this starts a writer of the checkpoint in its argument.

The writer is killed when it has made that share of the calls and returns of a save.
"""

import itertools
import multiprocessing
import os
import sys

import numpy as np

import ngraph as ng


def write_until_killed(path, fraction):
    tree = {key: ng.variable(initial_value=np.zeros(200_000)) for key in "ab"}

    def save(n, on_event):
        tree["a"].value = tree["b"].value = n
        sys.setprofile(on_event)
        ng.save(path, tree, n)
        sys.setprofile(None)

    save(0, None)  # The first save also imports.
    events = []
    save(0, lambda *_: events.append(None))
    left = itertools.count(int(fraction * len(events)), -1)
    for n in itertools.count(1):
        save(n, lambda *_: next(left) or os.kill(os.getpid(), 9))


if __name__ == "__main__":
    # Forking saves an import for each kill.
    context = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    for line in sys.stdin:
        writer = context.Process(target=write_until_killed, args=(sys.argv[1], float(line)))
        writer.start()
        writer.join()
        print(writer.exitcode, flush=True)
