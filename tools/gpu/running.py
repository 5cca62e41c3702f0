"""Running a stage as a process of its own, within its time."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from typing import IO

from tools.gpu import ROOT
from tools.gpu.stages import Stage
from tools.gpu.verdicts import Verdict

LEAST_SECONDS = 10
SECONDS_TO_STOP = 5
KEPT_CHARACTERS = 100_000


def not_run(reason: str) -> Verdict:
    return {"status": "not run", "summary": reason}


OUT_OF_TIME = not_run("out of time")


def _text(file: IO[str]) -> str:
    file.seek(0)
    return file.read().strip()


def _shortened(text: str) -> str:
    """The first traceback tells the most, and the end has the totals."""
    half = KEPT_CHARACTERS // 2
    return text if len(text) <= KEPT_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"


def _wait(process: subprocess.Popen[bytes], seconds: float) -> int | None:
    """Its exit status, or None if it took too long. None of its group outlives this."""
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        # Interrupted, pytest prints the failures so far, and Python shows where it was.
        os.killpg(process.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(SECONDS_TO_STOP)
        return None
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def run(stage: Stage, variables: Mapping[str, str], seconds_left: float) -> Verdict:
    # With the fault handler, a crash in the driver leaves a traceback too.
    environment = {**os.environ, "PYTHONFAULTHANDLER": "1", **variables, **stage.environment}
    if stage.obstacle:
        return not_run(stage.obstacle)
    if not shutil.which(stage.command[0], path=environment.get("PATH")):
        return not_run(f"no {stage.command[0]}")
    if seconds_left < LEAST_SECONDS:
        return OUT_OF_TIME
    start, limit = time.monotonic(), min(stage.seconds, seconds_left)
    with (
        tempfile.TemporaryFile("w+", errors="replace") as stdout,
        tempfile.TemporaryFile("w+", errors="replace") as stderr,
    ):
        process = subprocess.Popen(
            stage.command,
            cwd=ROOT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
            start_new_session=True,
        )
        code, output, errors = _wait(process, limit), _text(stdout), _text(stderr)
    if code is None:
        verdict = {"status": "timed out", "summary": f"stopped after {limit:.0f} s"}
    else:
        verdict = stage.judge(code, (output or errors).rpartition("\n")[2])
    if verdict["status"] != "ok":
        verdict |= {"output": _shortened(output), "errors": _shortened(errors)}
    return verdict | {"seconds": round(time.monotonic() - start, 1)}
