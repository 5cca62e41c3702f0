"""Checks the gpu back end on a real GPU, from a checkout, with no network.

Each stage is a process of its own, and the report is written after each. The exit status is 0 only
if every stage says "ok".
"""

import argparse
import json
import shlex
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from tools.gpu import ROOT, packages, running, stages
from tools.gpu.verdicts import Verdict

WORK = ROOT / "build" / "gpu_check"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python tools/gpu_check.py", description=__doc__)
    add = parser.add_argument
    runs = "; ".join(
        f"{name} ({', '.join(x.name for x in group)})" for name, group in stages.runs().items()
    )
    add("stages", nargs="*", help=f"runs, or single stages; by default the first of: {runs}")
    add("--wheels", type=Path, default=ROOT / ".whl", help="a folder from `make gpu-wheels`")
    add("--json", type=Path, default=WORK / "results.json", help="where the report goes")
    add("--minutes", type=float, default=7.5, help="the check stops by then (%(default)s)")
    add("--rehearse", action="store_true", help="accept the emulator, and use tiny networks")
    return parser


def _verdicts(
    chosen: Sequence[stages.Stage], options: argparse.Namespace, folder: Path
) -> Iterator[tuple[str, Verdict]]:
    """These end early if the packages or the device fail, as nothing else could pass."""
    deadline = time.monotonic() + 60 * options.minutes
    try:
        installed, variables = packages.provide(options.wheels.resolve(), folder)
    except packages.PipError as error:
        fix = "where there is a network, run `make gpu-wheels`, and give its folder to --wheels"
        summary = f"some are neither installed nor in {options.wheels}; {fix}"
        yield "packages", {"status": "failed", "summary": summary, "errors": str(error)}
        return
    yield "packages", {"status": "ok", "summary": f"installed {', '.join(installed) or 'none'}"}
    for stage in chosen:
        # A stage's own limit only keeps time for those after it.
        own = stage._replace(seconds=60 * options.minutes) if stage is chosen[-1] else stage
        verdict = running.run(own, variables, deadline - time.monotonic())
        if verdict.get("figures", {}).get("is_emulated") and not options.rehearse:
            summary = "this is the emulator, which shows nothing about a GPU"
            verdict |= {"status": "failed", "summary": summary}
        yield stage.name, verdict
        if stage is stages.DEVICE and verdict["status"] != "ok":
            return


def _print_what_is_left(report: dict[str, Verdict], options: argparse.Namespace) -> None:
    late = [
        name
        for name, verdict in report.items()
        if verdict["status"] == "timed out" or verdict == running.OUT_OF_TIME
    ]
    if late:
        path = options.json.with_stem(f"{options.json.stem}-rest")
        flags = ["--wheels", str(options.wheels), "--json", str(path)]
        flags += ["--rehearse"] * options.rehearse
        print(f"For the rest, run: python3 tools/gpu_check.py {shlex.join([*late, *flags])}")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if not options.minutes > 0:
        parser.error("--minutes must be above 0")
    try:
        sizes = "tiny" if options.rehearse else "large"
        chosen = stages.chosen(options.stages or ["correctness"], sizes)
    except ValueError as error:
        parser.error(str(error))
    names = ["packages", *(stage.name for stage in chosen)]
    report = dict.fromkeys(names, running.not_run("the check stopped before its end"))
    try:
        options.json.parent.mkdir(parents=True, exist_ok=True)
        options.json.write_text(json.dumps(report, indent=1))
    except OSError as error:
        parser.error(f"cannot write the report to {options.json}: {error.strerror}")
    with tempfile.TemporaryDirectory(prefix="ngraph-gpu-check-") as folder:
        for name, verdict in _verdicts(chosen, options, Path(folder)):
            report[name] = verdict
            options.json.write_text(json.dumps(report, indent=1))
            if name in ("packages", "device") and verdict.get("errors"):
                print(verdict["errors"], file=sys.stderr)
            print(f"{name:23}{verdict['status']:11}{verdict['summary']}", flush=True)
    passed = sum(verdict["status"] == "ok" for verdict in report.values())
    print(f"{passed} of {len(report)} stages are ok. The details are in {options.json}")
    _print_what_is_left(report, options)
    return int(passed < len(report))


if __name__ == "__main__":
    # As an exception, this also ends the stage that is running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
