"""The parent's end of a contestant's process."""

import compileall
import contextlib
import json
import select
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PATIENCE_SECONDS = 900
TRACEBACK_LINES = 80


def write_bytecode(checkout: Path) -> None:
    """The peers' bytecode was written when they were installed. A checkout may have none."""
    for folder in ("ngraph", "transformers"):
        compileall.compile_dir(checkout / folder, quiet=2)


class Dropout(Exception):
    """A contestant cannot go on. `status` is "missing", "unwritten", "failed" or "disagrees"."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class Worker:
    """`arguments` are those of `serve` in `module`."""

    def __init__(
        self,
        arguments: Sequence[object],
        environment: Mapping[str, str],
        module: str = "tools.bench.worker",
    ) -> None:
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process: Any = subprocess.Popen(
            [sys.executable, "-m", module, json.dumps(arguments)],
            cwd=ROOT,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def answer(self) -> dict[str, Any]:
        if not select.select([self._process.stdout], [], [], PATIENCE_SECONDS)[0]:
            self._process.kill()
            raise Dropout("failed", f"no answer in {PATIENCE_SECONDS} s")
        line = self._process.stdout.readline()
        if not line:
            code = self._process.wait()
            self._log.seek(0)
            ending = "\n".join(self._log.read().strip().splitlines()[-TRACEBACK_LINES:])
            raise Dropout("failed", f"exit status {code}\n{ending}")
        fields: dict[str, Any] = json.loads(line)
        for status in {"missing", "unwritten"} & fields.keys():
            raise Dropout(status, fields[status])
        return fields

    def run(self, steps: int) -> dict[str, Any]:
        # If the process has died, `answer` says why.
        with contextlib.suppress(BrokenPipeError):
            print(steps, file=self._process.stdin, flush=True)
        return self.answer()

    def close(self) -> None:
        """Let the process end by itself, so that it finishes writing its cache."""
        try:
            self._process.communicate(timeout=30)
        except (subprocess.TimeoutExpired, BrokenPipeError):
            self._process.kill()
            self._process.wait()
        self._log.close()
