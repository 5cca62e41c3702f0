"""What a stage's process has shown, from its exit status and the last line that it printed."""

import json
import re
from typing import Any, TypeAlias

# A "status" and a "summary", and any "figures".
Verdict: TypeAlias = dict[str, Any]


def of_command(code: int, line: str) -> Verdict:
    return {"status": "failed" if code else "ok", "summary": line}


def of_tests(code: int, line: str) -> Verdict:
    # pytest gives 0 if it skipped every test, and 5 if it found none.
    if code in (0, 5) and not re.search(r"\b\d+ passed", line):
        return {"status": "no tests", "summary": line}
    return of_command(code, line)


def _figures(line: str) -> Any:
    try:
        return json.loads(line) if line.startswith("{") else None
    except ValueError:
        return None


def of_measurement(code: int, line: str) -> Verdict:
    """For gpu_measure.py."""
    if code or not (figures := _figures(line)):
        return {"status": "failed", "summary": line}
    status = "missed" if figures.get("misses_goal") else "ok"
    return {"status": status, "summary": figures["summary"], "figures": figures}


def of_contest(code: int, line: str) -> Verdict:
    """For tools/bench, with ngraph as its first contestant. The goal is to beat every other."""
    if not (figures := _figures(line)):
        return {"status": "failed", "summary": line}
    [[ours, *peers]] = figures["results"].values()
    if code or ours["status"] != "ok":
        status = "failed"
    elif not peers or any(x["status"] != "ok" for x in peers):
        status = "no peer"
    else:
        status = "ok" if ours["times_as_fast"] >= 1 else "missed"
    parts = [
        f"{x['name']} {x['times_as_fast']:.2f}x"
        if x["times_as_fast"]
        else f"{x['name']} {x['status']}"
        for x in (ours, *peers)
    ]
    return {"status": status, "summary": ", ".join(parts), "figures": figures}
