"""Files that move between this machine and emulated ones. `make test-platforms` runs these."""

import csv
import io
import json
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from tests.cli import signalled
from tests.platforms.data import SMALL, write_data
from tests.processes import HANG_SECONDS, ROOT

# One emulated platform is paired with this machine, and two, joined by "+", with each other.
EMULATED = os.environ.get("NGRAPH_TEST_PLATFORMS", "").split("+")
PAIR = ["native", *EMULATED][-2:]

pytestmark = pytest.mark.skipif(EMULATED == [""], reason="needs an emulator: see docs/platforms.md")


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs a platform's Python in a folder of data, with a compile cache that all share."""
    monkeypatch.setenv("NGRAPH_CACHE_DIR", "cache")
    write_data(tmp_path)

    def run(platform, *arguments, status=0):
        through = [] if platform == "native" else [ROOT / "tools/platforms", platform]
        command = [sys.executable, *map(str, (*through, *arguments))]
        outcome = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=HANG_SECONDS)
        assert outcome.returncode == status, outcome.stderr.decode()
        return outcome.stdout.decode()

    return run


@pytest.mark.parametrize(("recipe", "way"), [("mlp", 1), ("convnet", -1), ("char-lstm", -1)])
def test_a_run_goes_on_and_predicts_on_another_platform(python, recipe, way):
    first, second = PAIR[::way]
    run = "train", recipe, *SMALL[recipe], "--epochs", 4, "--optimizer", "sgd", "--json"
    ngraph, data = ("-m", "ngraph"), SMALL[recipe][:2]
    unbroken = json.loads(python("native", *ngraph, *run, "--checkpoint", "whole.npz"))

    python(first, signalled.__file__, int(signal.SIGINT), *run, "--checkpoint", "run", status=130)
    resumed = json.loads(python(second, *ngraph, *run, "--resume", "run"))

    assert resumed["final_loss"] == pytest.approx(unbroken["final_loss"], rel=1e-4)
    if recipe == "char-lstm":
        generate = *ngraph, "generate", "--length", 20
        assert python(first, *generate, "run") == python("native", *generate, "whole.npz")
        return
    (*ours, our_chances), (*theirs, their_chances) = (
        zip(*csv.reader(io.StringIO(python(platform, *ngraph, "predict", path, *data))))
        for platform, path in ((first, "run"), ("native", "whole.npz"))
    )
    assert ours == theirs
    np.testing.assert_allclose(np.float64(our_chances[1:]), np.float64(their_chances[1:]), 1e-4)


def test_each_platform_finds_its_own_code_in_a_shared_cache(python, tmp_path):
    program = (
        "import sys, numpy as np, ngraph as ng\n"
        "total = ng.jit(lambda x: ng.sum(x * x % 7))(np.arange(7.0))\n"
        "print(total, 'compiled' if 'ngraph_cpu.generate' in sys.modules else 'found')"
    )
    outputs, counts = [], []
    for platform in PAIR * 2:
        outputs.append(python(platform, "-c", program).strip())
        counts.append(len(os.listdir(tmp_path / "cache")))

    assert outputs == ["14.0 compiled"] * 2 + ["14.0 found"] * 2
    # The runtime and the program, for each platform.
    assert counts == [2, 4, 4, 4]
