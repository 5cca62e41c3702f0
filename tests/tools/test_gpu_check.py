import json
import subprocess
import sys

import pytest

from tools.bench.process import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the emulator needs Linux")


def check(path, *options):
    tools = [
        sys.executable,
        ROOT / "tools/emulate_gpu.py",
        sys.executable,
        ROOT / "tools/gpu_check.py",
    ]
    outcome = subprocess.run([*tools, "--json", path, *options], capture_output=True, text=True)
    return outcome, json.loads(path.read_text())


def test_the_emulator_is_refused(tmp_path):
    outcome, results = check(tmp_path / "results.json")

    assert (outcome.returncode, list(results)) == (1, ["device"])
    assert "this is the emulator" in outcome.stdout


def test_a_rehearsal_records_each_stage(tmp_path):
    outcome, results = check(tmp_path / "results.json", "--rehearse", "driver")

    assert outcome.returncode == 0, results
    assert results["device"]["figures"]["is_emulated"]
    assert "passed" in results["driver"]["summary"]


def test_the_machines_own_pytest_plug_ins_stay_out(tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text("raise RuntimeError('this plug-in was loaded')")
    (record := tmp_path / "noisy-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: noisy\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pytest11]\nnoisy = noisy\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    outcome, results = check(tmp_path / "results.json", "--rehearse", "driver")

    assert outcome.returncode == 0, results
