"""Builds PyCUDA against the stand-in driver and installs it: `python -m tools.emulator.pycuda`."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tools.emulator import build


def main() -> None:
    pip = [sys.executable, "-m", "pip"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(
            [
                *pip,
                "download",
                "--quiet",
                "--no-deps",
                "--no-binary=pycuda",
                "-d",
                folder,
                "pycuda",
            ],
            check=True,
        )
        with tarfile.open(next(folder.glob("*.tar.gz"))) as archive:
            archive.extractall(folder, filter="data")
        (folder / "libcuda.so").symlink_to(build.driver())
        # NVIDIA's runtime wheel lacks this header, and nothing here profiles.
        modes = "enum CUoutput_mode { CU_OUT_KEY_VALUE_PAIR, CU_OUT_CSV };\n"
        calls = ("Initialize(const char*, const char*, int)", "Start()", "Stop()")
        header = "".join(
            f"inline CUresult cuProfiler{x} {{ return CUDA_ERROR_NOT_SUPPORTED; }}\n" for x in calls
        )
        (folder / "cudaProfiler.h").write_text(modes + header)
        settings = {
            "CUDA_INC_DIR": [str(build.cuda_headers()), str(folder)],
            "CUDA_ROOT": str(build.cuda_headers().parent),
            "CUDADRV_LIB_DIR": [str(folder)],
            "CUDA_ENABLE_CURAND": False,
            "CXXFLAGS": ["-O0", "-g0", "-w"],
        }
        [source] = (path for path in folder.glob("pycuda-*") if path.is_dir())
        (source / "siteconf.py").write_text(
            "".join(f"{key} = {value!r}\n" for key, value in settings.items())
        )
        subprocess.run([*pip, "install", "--quiet", source], check=True)


if __name__ == "__main__":
    main()
