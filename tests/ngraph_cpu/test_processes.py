from tests.marks import posix_only
from tests.processes import run_python

FORK = """
import os, signal, threading, warnings
import ngraph as ng
warnings.simplefilter("ignore", DeprecationWarning)
v = ng.variable({"A": 300, "B": 300})
step = ng.transformers.make_transformer().computation(ng.sequential([ng.assign(v, v + 1), v]))
is_busy = threading.Event()

def busy():
    for n in range(10**6):
        is_busy.set()
        ng.transformers.make_transformer().computation(v * n)
        for _ in range(100):
            step()

threading.Thread(target=busy, daemon=True).start()
is_busy.wait()
for _ in range(5):
    step()
    if not (child := os.fork()):
        signal.alarm(60)
        fresh = ng.transformers.make_transformer().computation(ng.sum(v - 1))()
        values = step()
        os._exit(int(fresh != -90000 or values.min() != values.max()))
    assert os.waitpid(child, 0)[1] == 0
os._exit(0)
"""

INTERRUPT = """
import numpy as np
import ngraph as ng
from tests.interrupting import interrupt_the_next_step
p, q = ng.placeholder({"A": 3_000_000}), ng.placeholder({"B": 1_000_000})
hours = ng.transformers.make_transformer().computation(ng.sum(ng.tanh(p * q), over="B"), p, q)
values = [np.ones(x.axes.lengths, np.float32) for x in (p, q)]
try:
    interrupt_the_next_step()
    hours(*values)
except KeyboardInterrupt:
    print("interrupted")
"""


@posix_only("fork")
def test_a_fork_waits_for_other_threads_to_finish_steps_and_compiling():
    outcome = run_python("-c", FORK)
    assert outcome.returncode == 0, outcome.stderr


def test_ctrl_c_stops_one_long_kernel():
    outcome = run_python("-c", INTERRUPT)
    assert outcome.stdout == "interrupted\n", outcome.stderr
