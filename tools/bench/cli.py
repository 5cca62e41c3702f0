"""The command line."""

import argparse
import dataclasses
import json
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tools.bench import catalog, distributed, precision, report, science, tables, workloads
from tools.bench.contest import Settings, hold
from tools.bench.contestants import CONTESTANTS, OURS
from tools.bench.imported import IMPORTED
from tools.bench.networks import NETWORKS, Sizes, jitted_step
from tools.bench.operations import OPERATIONS
from tools.bench.process import ROOT, Dropout, write_bytecode
from tools.bench.studies import compilation, generation, lengths, switching
from tools.bench.studies.trials import Plan

DESCRIPTION = """\
Times a training step in ngraph and its peers. "times as fast" is the fastest peer's median step
over the contestant's own, so higher is better. "cold" and "warm" run from building the model to
its first loss, with an empty and a filled cache. "peak" is the growth of the resident memory after
the imports and one trivial compilation; the summary divides ours by eager PyTorch's.
The exit status is 1 if ngraph failed or any losses disagree."""

STUDIES = {
    "lengths": (lengths, "train a GPT on many shapes, with and without `dynamic`"),
    "switching": (switching, "time a call that follows one of another shape"),
    "generation": (generation, "generate text with a cache of keys and values"),
    "compilation": (compilation, "time the compilation of a deep transformer's step"),
}


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python tools/bench", description=DESCRIPTION)
    known, usual = catalog.names(), Settings()
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        help=f"any of {', '.join(known)}; by default all but the four groups below",
    )
    add("--networks", action="store_true", help=f"run the real networks: {', '.join(NETWORKS)}")
    add("--imported", action="store_true", help=f"run PyTorch's models: {', '.join(IMPORTED)}")
    add("--operations", action="store_true", help=f"run single operations: {', '.join(OPERATIONS)}")
    add("--science", action="store_true", help=f"run science: {', '.join(science.names())}")
    add(
        "--contestants",
        type=lambda text: list(dict.fromkeys(text.split(","))),
        default=list(CONTESTANTS),
        help=f"some of {','.join(CONTESTANTS)}; by default all",
    )
    add("--backend", default=usual.backend, help="ngraph's back end (%(default)s)")
    add("--odd", action="store_true", help="use sizes that no vector width divides")
    add("--sizes", choices=["large", "tiny"], help="for the real networks; large ones fill an H100")
    add(
        "--precision",
        choices=list(precision.LOSS_TOLERANCES),
        default=usual.precision,
        help="of the real networks' products (%(default)s); on a CPU, tf32 is float32",
    )
    add("--batch-scale", type=int, default=1, help="multiply the batch by this")
    add("--steps-only", action="store_true", help="do not time the first result")
    add("--rounds", type=int, help=f"turns for each contestant ({usual.rounds} in a contest)")
    add("--seconds", type=float, default=usual.round_seconds, help="the longest turn (%(default)s)")
    add("--profile", metavar="NETWORK", help="instead, show where ngraph's step spends its time")
    add("--scaling", action="store_true", help="instead, show how ngraph's own costs grow")
    add("--distributed", action="store_true", help="instead, time convnet on one and two ranks")
    add("--tables", choices=["cost", "scores"], help="instead, compare ngraph train on tables")
    for name, (study, purpose) in STUDIES.items():
        add(f"--{name}", action="store_true", help=f"instead, {purpose} ({study.ROUNDS} rounds)")
    add("--beside", type=Path, metavar="DIR", help="another checkout, for --compilation")
    add("--json", action="store_true", help="print one JSON object instead of tables")
    options = parser.parse_args(arguments)
    chosen = [
        *options.workloads,
        *list(NETWORKS) * options.networks,
        *list(IMPORTED) * options.imported,
        *list(OPERATIONS) * options.operations,
        *science.names() * options.science,
    ]
    options.studies = [name for name in STUDIES if getattr(options, name)]
    others = chosen, options.odd, options.profile, options.scaling, options.distributed
    others += (options.tables,)
    if options.studies and (any(others) or options.batch_scale != 1):
        parser.error(
            f"--{options.studies[0]} has its own model and sizes, and runs instead of others"
        )
    if options.beside and not options.compilation:
        parser.error("--beside goes with --compilation")
    if options.beside and not (options.beside / "ngraph" / "__init__.py").is_file():
        parser.error(f"{options.beside} is not a checkout: it has no package ngraph")
    if options.rounds is None and not options.studies:
        options.rounds = usual.rounds
    options.workloads = list(dict.fromkeys(chosen)) or workloads.names()
    profiled = [] if options.profile is None else [options.profile]
    for given, choices in (
        (options.workloads, known),
        (options.contestants, CONTESTANTS),
        (profiled, NETWORKS),
    ):
        if unknown := [name for name in given if name not in choices]:
            parser.error(f"there is no {unknown[0]!r}; choose from {', '.join(choices)}")
    if options.sizes or options.precision != usual.precision:
        instead = options.studies, options.scaling, options.distributed, options.tables
        if any(instead) or not set(profiled or options.workloads) <= set(NETWORKS):
            parser.error(f"--sizes and --precision are only for {', '.join(NETWORKS)}")
    if options.sizes and options.odd:
        parser.error("give --odd or --sizes, not both")
    counts = [n for n in (options.rounds, options.batch_scale) if n is not None]
    if min(counts) < 1 or not 0 < options.seconds < float("inf"):
        parser.error("--rounds, --seconds and --batch-scale must be above 0")
    if profiled and options.json:
        parser.error("--profile prints tables, so it cannot go with --json")
    return options


def _print_profile(options: argparse.Namespace) -> None:
    os.environ["NGRAPH_BACKEND"] = options.backend
    sizes: Sizes = options.sizes or ("odd" if options.odd else "usual")
    examples = options.batch_scale * getattr(NETWORKS[options.profile], sizes)["batch"]
    with precision.in_ngraph(options.precision):
        step, batch = jitted_step(options.profile, sizes, batch=examples)
        profile = step.profile(*batch)
    print(profile, profile.by_kind(), sep="\n\n")


def _title(workload: str, settings: Settings) -> str:
    parts = [workload]
    if sizes := "odd" if settings.odd else settings.sizes:
        parts.append(f"{sizes} sizes")
    if settings.precision != "float32":
        parts.append(settings.precision)
    return f"{', '.join(parts)} (ngraph on {settings.backend})"


def _machine() -> dict[str, Any]:
    return {"system": platform.platform(), "cores": os.cpu_count(), "load": os.getloadavg()[0]}


def _print_studies(options: argparse.Namespace) -> int:
    machine, results, failures = _machine(), {}, {}
    for name in options.studies:
        study, _ = STUDIES[name]
        rounds, with_torch = options.rounds or study.ROUNDS, "torch" in options.contestants
        try:
            ratios = study.measure(
                Plan(rounds, options.backend, with_torch, options.beside), study.USUAL
            )
        except Dropout as dropout:
            failures[name] = f"{dropout.status}: {dropout}"
            print(f"{name}, {failures[name]}", file=sys.stderr)
            continue
        results[name] = [ratio.fields() for ratio in ratios]
        if not options.json:
            print(f"{name} (ngraph on {options.backend})", *ratios, "", sep="\n", flush=True)
    if options.json:
        print(json.dumps({"machine": machine, "results": results, "failures": failures}))
    return 1 if failures else 0


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parse(arguments)
    if options.profile:
        _print_profile(options)
        return 0
    if options.scaling:
        os.environ |= {"NGRAPH_BACKEND": options.backend, "NGRAPH_CACHE_DIR": ""}
        from tools.bench import scaling  # the contests keep ngraph out of this process

        found = scaling.measure()
        print(
            json.dumps([x.fields() for x in found]) if options.json else "\n".join(map(str, found))
        )
        return 0
    write_bytecode(ROOT)
    if options.tables:
        return tables.main(options.tables, options.rounds)
    if options.studies:
        return _print_studies(options)
    settings = Settings(
        options.backend,
        options.odd,
        options.rounds,
        options.seconds,
        options.batch_scale,
        not options.steps_only,
        precision=options.precision,
        sizes=options.sizes,
    )
    if options.distributed:
        libraries = [name for name in options.contestants if name in ("ngraph", "torch")]
        steps = distributed.measure(libraries, settings)
        print(json.dumps(steps) if options.json else distributed.table(steps))
        return 0
    machine, results, sound = _machine(), {}, True
    for workload in options.workloads:
        entries = hold(workload, options.contestants, settings)
        results[workload] = entries
        sound &= not any(
            e.status == "disagrees" or (e.name in OURS and e.status == "failed") for e in entries
        )
        if not options.json:
            print(report.table(_title(workload, settings), entries), end="\n\n", flush=True)
    if options.json:
        whole = {"machine": machine, "settings": settings, "results": results}
        print(json.dumps(whole, default=dataclasses.asdict))
    elif "ngraph" in options.contestants:
        print(report.summary(results))
    return 0 if sound else 1
