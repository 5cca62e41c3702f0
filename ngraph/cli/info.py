"""`ngraph info`: which back ends work here, why the others do not, and what is installed."""

import argparse
import json
import os
import platform
import re
import signal
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from typing import Any

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.transformers.registry import default_name
from ngraph.util.extras import install_hint

_DISTRIBUTION = "ngraph-compiler"
_SECONDS_TO_START = 60
_DEVELOPMENT_EXTRAS = ("dev", "bench")
# A plug-in may print, exit, hang or crash, so each is tried in a process of its own.
_TRIAL = """
import json, os, sys
report = os.fdopen(os.dup(1), "w", encoding="utf-8")
os.dup2(2, 1)
sys.path[:] = sys.argv[2:]
from ngraph.cli.info import fault_of
json.dump([fault_of(sys.argv[1])], report)
report.flush()
os._exit(0)
"""


def fault_of(name: str) -> str | None:
    """Why the back end cannot start and add two numbers, or None if it can."""
    try:
        x = ng.placeholder(())
        total = float(ngt.allocate_transformer(name).computation(x + 1, x)(2))
    except ng.UnsupportedTransformerException as error:
        return str(error)
    except (Exception, SystemExit) as error:
        return f"{type(error).__name__}: {error}"
    return None if total == 3 else f"it gives {total} for 2 + 1"


def _fault_in_a_new_process(name: str) -> str | None:
    try:
        trial = subprocess.run(
            [sys.executable, "-P", "-c", _TRIAL, name, *sys.path],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_SECONDS_TO_START,
        )
    except subprocess.TimeoutExpired:
        return f"it did not start within {_SECONDS_TO_START} seconds"
    try:
        fault: str | None = json.loads(trial.stdout.splitlines()[-1])[0]
    except (ValueError, IndexError):
        status = trial.returncode
        end = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        last_words = trial.stderr.decode(errors="replace").strip().splitlines()[-1:]
        return ": ".join([f"it ended the process ({end})", *last_words])
    return fault


def _providers() -> tuple[dict[str, str], list[str]]:
    """The package of each back end, and notes on packages that cannot say what they provide."""
    providers: dict[str, str] = {}
    notes = []
    for package in metadata.distributions():
        try:
            for entry in package.entry_points.select(group="ngraph.transformers"):
                providers.setdefault(entry.name, f"{package.name} {package.version}")
        except Exception as error:
            notes.append(f"the entry points of {package.name} cannot be read ({error})")
    return providers, notes


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _requirements() -> dict[str, list[str]]:
    """The names of the packages that each extra needs, with "" for what is always needed."""
    needs: dict[str, list[str]] = {"": []}
    for line in (_version(_DISTRIBUTION) and metadata.requires(_DISTRIBUTION)) or []:
        extra = re.search(r"""extra == ['"](.+?)['"]""", line)
        name, *rest = re.findall(r"[\w.-]+", line)
        own = needs.setdefault(extra[1] if extra else "", [])
        own += needs.get(rest[0], []) if name == _DISTRIBUTION else [name]
    return {extra: names for extra, names in needs.items() if extra not in _DEVELOPMENT_EXTRAS}


def _report() -> dict[str, Any]:
    providers, notes = _providers()
    names = sorted({*providers, *ngt.Transformer.registered})
    with ThreadPoolExecutor() as pool:
        faults = dict(zip(providers, pool.map(_fault_in_a_new_process, providers)))
    # A class that the running program defines is not to be found by another process.
    faults |= {name: fault_of(name) for name in names if name not in providers}
    default = default_name()
    if default not in names:
        notes.append(f"the default back end, {default!r}, is not installed")
    versions = {extra: {x: _version(x) for x in own} for extra, own in _requirements().items()}
    return {
        "version": ng.__version__,
        "python": platform.python_version(),
        "platform": platform.platform(),
        "default_backend": default,
        "backends": {
            x: {"available": faults[x] is None, "reason": faults[x], "package": providers.get(x)}
            for x in names
        },
        "dependencies": versions.pop(""),
        "extras": {
            extra: {"installed": all(own.values()), "packages": own}
            for extra, own in versions.items()
        },
        "environment": {k: x for k, x in sorted(os.environ.items()) if k.startswith("NGRAPH_")},
        "notes": notes,
    }


def _listed(versions: dict[str, str | None]) -> str:
    return ", ".join(f"{name} {version or '(missing)'}" for name, version in versions.items())


def _text(report: dict[str, Any]) -> str:
    lines = ["ngraph {version}, Python {python}, {platform}".format(**report), "", "Back ends"]
    width = max(map(len, [*report["backends"], *report["extras"]]), default=0)
    for name, backend in report["backends"].items():
        state = "available" if backend["available"] else "unavailable"
        remarks = [backend["package"], "the default" * (name == report["default_backend"])]
        lines.append(f"  {name:{width}}  {state:11}  {', '.join(filter(None, remarks))}".rstrip())
        if backend["reason"] is not None:
            lines.append(textwrap.indent(backend["reason"], " " * (width + 4)))
    lines += ["", f"Extras: to add one, {install_hint('NAME')}"]
    for name, extra in report["extras"].items():
        state = "installed" if extra["installed"] else "missing"
        lines.append(f"  {name:{width}}  {state:11}  {_listed(extra['packages'])}")
    lines += ["", "Dependencies", f"  {_listed(report['dependencies'])}"]
    if report["environment"]:
        lines += ["", "Environment", *(f"  {k}={x}" for k, x in report["environment"].items())]
    return "\n".join([*lines, *(f"\nNote: {note}" for note in report["notes"])])


def info(options: argparse.Namespace) -> int:
    report = _report()
    text = json.dumps(report) if options.json else _text(report)
    # A plug-in's message may hold anything.
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    return 0
