import subprocess
import sys

FORK = """
import os, signal, threading, warnings
import ngraph as ng
warnings.simplefilter("ignore", DeprecationWarning)
v = ng.variable({"A": 300, "B": 300})
step = ng.transformers.make_transformer().computation(ng.sequential([ng.assign(v, v + 1), v]))

def busy():
    for n in range(10**6):
        ng.transformers.make_transformer().computation(v * n)
        for _ in range(100):
            step()

threading.Thread(target=busy, daemon=True).start()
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
import os, signal, threading
import ngraph as ng
p, q = ng.placeholder({"A": 3_000_000}), ng.placeholder({"B": 1_000_000})
hours = ng.transformers.make_transformer().computation(ng.sum(ng.tanh(p * q), over="B"), p, q)
# A shell starts its background jobs with this signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    hours(1, 1)
except KeyboardInterrupt:
    print("interrupted")
"""


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)


def test_a_fork_waits_for_other_threads_to_finish_steps_and_compiling():
    outcome = run(FORK)
    assert outcome.returncode == 0, outcome.stderr


def test_ctrl_c_stops_one_long_kernel():
    assert run(INTERRUPT).stdout == b"interrupted\n"
