"""Why the back end may not start."""

import os
import subprocess
import sys

import pytest

START = """
import ngraph as ng
try:
    gpu = ng.transformers.allocate_transformer("gpu", {})
    x = ng.placeholder(dict(A=256, B=256))
    gpu.computation(ng.positional(x) @ ng.positional(x), x)
except (ng.UnsupportedTransformerException, MemoryError) as error:
    print(error)
"""


def test_no_driver(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("This hides any real driver.")
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}

    printed = subprocess.check_output(
        [sys.executable, "-c", START.format("")], env=environment, text=True
    )

    assert "the NVIDIA driver cannot be loaded" in printed
    assert "Fix: install version" in printed


def test_no_device(emulated):
    printed = emulated(START.format(""), "--devices", "0").stdout

    assert "no usable device" in printed
    assert "Fix: check nvidia-smi" in printed


@pytest.mark.parametrize(
    ("breakage", "options", "extra"),
    [
        ("sys.modules['cuda.bindings'] = None", "", "cuda"),
        ("sys.modules['cuda.bindings.nvrtc'] = None", "", "cuda"),
        ("os.environ['NGRAPH_CUBLAS'] = 'absent.so'", "", "cuda"),
        ("sys.modules['pycuda'] = None", "driver='pycuda'", "pycuda"),
    ],
)
def test_a_missing_extra(emulated, breakage, options, extra):
    printed = emulated(f"import os, sys; {breakage}" + START.format(options)).stdout

    assert f"Fix: run pip install '.[{extra}]' in a clone" in printed


def test_too_little_memory(emulated):
    printed = emulated(START.format(""), "--memory", str(2**24)).stdout

    assert "no room for 32 MiB" in printed
    assert "Fix: use a smaller batch" in printed
