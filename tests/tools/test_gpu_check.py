import json
import os
import subprocess
import sys
import time

import pytest

from tools import gpu_check
from tools.bench.networks import NETWORKS
from tools.gpu import ROOT, packages, running, stages, verdicts
from tools.gpu.stages import Stage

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


def python(name, code, seconds=60):
    return Stage(name, [sys.executable, "-c", code], seconds, verdicts.of_command)


@pytest.fixture
def check_of(tmp_path, monkeypatch):
    """Runs the check on stages that the test makes up."""
    monkeypatch.setattr(packages, "provide", lambda *_: ([], {}))

    def run(chosen, *options):
        monkeypatch.setattr(stages, "chosen", lambda *_: chosen)
        code = gpu_check.main(["--json", str(tmp_path / "report.json"), *options])
        return code, json.loads((tmp_path / "report.json").read_text())

    return run


def test_the_emulator_is_refused(tmp_path):
    outcome, report = check(tmp_path / "new" / "report.json")

    assert outcome.returncode == 1
    assert "this is the emulator" in outcome.stdout
    assert (report["device"]["status"], report["driver"]["status"]) == ("failed", "not run")


def test_a_rehearsal_passes_whatever_else_is_installed(tmp_path, monkeypatch):
    (tmp_path / "noisy.py").write_text("raise RuntimeError('this plug-in was loaded')")
    (record := tmp_path / "noisy-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: noisy\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[pytest11]\nnoisy = noisy\n")
    for stray in ("tools", "tests", "pyarrow"):
        (tmp_path / stray).mkdir()
        (tmp_path / stray / "__init__.py").write_text("raise RuntimeError('this was imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    outcome, report = check(tmp_path / "report.json", "--rehearse", "driver")

    assert outcome.returncode == 0, report
    assert report["device"]["figures"]["is_emulated"]
    assert "passed" in report["driver"]["summary"]


@pytest.mark.parametrize(("chosen", "expected"), [("float32", "False"), ("tf32", "True")])
def test_a_contest_lets_the_gpu_use_tf32_only_when_all_do(chosen, expected):
    code = (
        "import ngraph_cuda; from ngraph.transformers.default import default_transformer\n"
        "from tools.bench.precision import in_ngraph\n"
        f"with in_ngraph({chosen!r}): print(default_transformer().tf32)"
    )
    command = [sys.executable, "tools/emulate_gpu.py", sys.executable, "-c", code]
    variables = os.environ | {"NGRAPH_BACKEND": "gpu"}

    assert subprocess.check_output(command, cwd=ROOT, env=variables, text=True).strip() == expected


def test_the_report_has_each_traceback_before_the_next_stage_starts(check_of, tmp_path):
    reader = (
        f"import json; print(json.load(open({str(tmp_path / 'report.json')!r}))['a']['status'])"
    )

    code, report = check_of([python("a", "def f(): 1 / 0\nf()"), python("b", reader)])

    assert (code, report["b"]["status"], report["b"]["summary"]) == (1, "ok", "failed")
    assert "in f\n" in report["a"]["errors"]
    assert report["a"]["summary"] == "ZeroDivisionError: division by zero"


def test_a_stage_that_cannot_run_fails_the_check(check_of):
    code, report = check_of([Stage("a", ["an-absent-tool"], 60, verdicts.of_command)])

    assert (code, report["a"]) == (1, {"status": "not run", "summary": "no an-absent-tool"})


def test_stages_that_do_not_fit_are_named_in_a_command(check_of, capsys):
    code, report = check_of([python("a", ""), python("mlp*1", "")], "--minutes", "0.01")

    assert (code, report["a"]["summary"]) == (1, "out of time")
    assert "tools/gpu_check.py a 'mlp*1' --wheels" in capsys.readouterr().out


def test_a_stage_that_hangs_shows_where(monkeypatch):
    class Started(subprocess.Popen):
        def __init__(self, *arguments, stdout, **keywords):
            super().__init__(*arguments, stdout=stdout, **keywords)
            while not os.fstat(stdout.fileno()).st_size and self.poll() is None:
                time.sleep(0.01)

    monkeypatch.setattr(subprocess, "Popen", Started)
    code = (
        "import signal, time; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def hang(): print('so far', flush=True); time.sleep(600)\n"
        "hang()"
    )

    verdict = running.run(python("a", code, seconds=0.01), {}, 60)

    assert (verdict["status"], verdict["output"]) == ("timed out", "so far")
    assert "in hang" in verdict["errors"]


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("def test(): assert 1", "ok"),
        ("def test(): assert 0", "failed"),
        ("import an_absent_module", "failed"),
        ("import pytest\ndef test(): pytest.skip()", "no tests"),
        ("", "no tests"),
    ],
)
def test_tests_are_ok_only_if_some_passed(tmp_path, source, status):
    (tmp_path / "test_it.py").write_text(source)
    command = [sys.executable, "-m", "pytest", "-q", "--rootdir", str(tmp_path), str(tmp_path)]
    stage = Stage("a", command, 60, verdicts.of_tests, {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})

    assert running.run(stage, {}, 60)["status"] == status


@pytest.mark.parametrize(
    ("code", "outcomes", "status", "summary"),
    [
        (0, [1.25, 1, 0.5], "ok", "a 1.25x, b 1.00x, c 0.50x"),
        (0, [0.8, 1, 0.5], "missed", "a 0.80x, b 1.00x, c 0.50x"),
        (0, [1.25, 1, "failed"], "no peer", "a 1.25x, b 1.00x, c failed"),
        (0, ["ok", "missing", "missing"], "no peer", "a ok, b missing, c missing"),
        (0, ["missing", 1, 0.5], "failed", "a missing, b 1.00x, c 0.50x"),
        (1, [1.25, 1, "disagrees"], "failed", "a 1.25x, b 1.00x, c disagrees"),
    ],
)
def test_a_contest_is_ok_only_if_every_peer_ran_and_lost(code, outcomes, status, summary):
    entries = [
        {"name": name, "status": x, "times_as_fast": None}
        if isinstance(x, str)
        else {"name": name, "status": "ok", "times_as_fast": x}
        for name, x in zip("abc", outcomes)
    ]

    verdict = verdicts.of_contest(code, json.dumps({"results": {"gpt": entries}}))

    assert (verdict["status"], verdict["summary"]) == (status, summary)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ('{"summary": "", "misses_goal": false}', "ok"),
        ('{"summary": "", "misses_goal": true}', "missed"),
        ('{"summary": "cut sh', "failed"),
    ],
)
def test_a_measurement_is_ok_only_if_it_meets_its_goal(line, status):
    assert verdicts.of_measurement(0, line)["status"] == status


def test_correctness_takes_every_file_of_device_tests(tmp_path, monkeypatch):
    (tmp_path / stages.DEVICE_TESTS).mkdir(parents=True)
    for name in ("a_new_one", "attention", "driver", "kernels", "recipes", "tensor_cores"):
        (tmp_path / stages.DEVICE_TESTS / f"test_{name}.py").touch()
    monkeypatch.setattr(stages, "ROOT", tmp_path)

    chosen = stages.chosen(["correctness"], "large")

    first = ["device", "driver", "kernels", "tensor_cores", "attention", "a_new_one"]
    assert [stage.name for stage in chosen[:6]] == first
    assert sum(f"{stages.DEVICE_TESTS}/test_recipes.py" in stage.command for stage in chosen) == 1


def test_every_network_has_stages_and_large_sizes():
    assert set(stages.NETWORKS) == {name for name, x in NETWORKS.items() if x.large} == {*NETWORKS}


def test_released_stages_keep_their_names():
    names = "driver kernels steps programs memcheck racecheck pycuda mpi nccl bandwidth lstm*16"

    assert [x.name for x in stages.chosen(names.split(), "large")] == ["device", *names.split()]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sped"], "there is no stage 'sped'; choose from correctness, speed"),
        (["--minutes", "0"], "--minutes must be above 0"),
        (["--json", str(ROOT)], "cannot write the report"),
    ],
)
def test_bad_arguments_are_refused(arguments, message, capsys):
    with pytest.raises(SystemExit):
        gpu_check.main(arguments)

    assert message in capsys.readouterr().err
