import json
import sys
from importlib.metadata import version

from ngraph.cli import info

KILLED = "exit status 9" if sys.platform == "win32" else "Killed"
PLUG_INS = {
    "lacking": ("import absent_driver", "No module named 'absent_driver'"),
    "noisy": ("print('{'); raise KeyError('broken')", "KeyError: 'broken'"),
    "crashing": ("import os; os.kill(os.getpid(), 9)", f"it ended the process ({KILLED}"),
    "leaving": ("raise SystemExit('no licence')", "no licence"),
}


def install(folder, name, entry_points):
    (record := folder / f"{name}-2.5.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: {name}\nVersion: 2.5\n")
    (record / "entry_points.txt").write_text(f"[ngraph.transformers]\n{entry_points}\n")


def test_each_broken_plug_in_is_listed_with_its_cause(ngraph, tmp_path, monkeypatch):
    for name, (code, _) in PLUG_INS.items():
        (tmp_path / f"{name}_plug.py").write_text(code)
        install(tmp_path, name, f"{name} = {name}_plug:Backend")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("NGRAPH_BACKEND", "crashing")

    report = json.loads(ngraph("info", "--json"))

    backends = report["backends"]
    for name, (_, cause) in PLUG_INS.items():
        assert not backends[name]["available"] and cause in backends[name]["reason"]
        assert backends[name]["package"] == f"{name} 2.5"
    assert backends["cpu"]["available"] and backends["numpy"]["reason"] is None
    assert backends["gpu"]["available"] or "Fix:" in backends["gpu"]["reason"]
    assert report["default_backend"] == "crashing"
    assert report["dependencies"]["numpy"] == version("numpy")
    assert report["extras"]["plot"]["packages"]["matplotlib"] == version("matplotlib")
    assert "cuda-bindings" in report["extras"]["pycuda"]["packages"]


def test_a_plug_in_that_hangs_and_a_package_that_cannot_be_read(
    ngraph, tmp_path, monkeypatch, own_registry
):
    install(tmp_path, "slow", "slow = slow_plug:Backend")
    install(tmp_path, "garbled", "no equals sign")
    (tmp_path / "slow_plug.py").write_text("import threading; threading.Event().wait()")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(info, "_SECONDS_TO_START", 0.01)
    own_registry.clear()
    monkeypatch.setenv("NGRAPH_BACKEND", "absent")

    text = " ".join(ngraph("info").split())

    assert "slow unavailable slow 2.5 it did not start within 0.01 seconds" in text
    assert "the entry points of garbled cannot be read" in text
    assert "the default back end, 'absent', is not installed" in text
