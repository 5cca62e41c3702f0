import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_an_installed_wheel_trains_outside_the_checkout_without_a_compiler(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    )
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--target", site]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, source], check=True)
    installed = {path.name for path in site.iterdir() if path.suffix != ".dist-info"}
    assert installed == {"bin", "ngraph", "ngraph_cpu", "ngraph_cuda", "ngraph_numpy"}

    program = (
        "import runpy, sys, ngraph, ngraph_cpu\n"
        f"assert all(m.__file__.startswith({str(site)!r}) for m in (ngraph, ngraph_cpu))\n"
        f"runpy.run_path({str(site / 'bin' / 'ngraph')!r}, run_name='__main__')"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", program, "train", "mlp", "--json"],
        cwd=tmp_path,
        env={**os.environ, "PATH": "", "PYTHONPATH": str(site)},
    )
    assert json.loads(output)["test_accuracy"] >= 0.95
