"""A study's process. It runs no step until it is asked to."""

import importlib
import itertools
import json
import sys
from pathlib import Path
from typing import Any

from tools.bench.contestants import CONTESTANTS
from tools.bench.worker import (
    answer_with_steps,
    import_library,
    memory_after_a_trivial_step,
    open_answers,
)


def _require_ngraph_from(checkout: Path) -> None:
    """An installed ngraph would silently stand in for whatever a checkout lacks."""
    for name, module in list(sys.modules.items()):
        if name.startswith("ngraph") and "." not in name:
            folder = Path(module.__file__ or "").parents[1]
            if folder not in (checkout, checkout / "transformers"):
                sys.exit(f"{name} was imported from {folder}, as {checkout} does not have it")


def serve(
    study_name: str, library: str, checkout: str, sizes: dict[str, Any], options: dict[str, Any]
) -> None:
    answer = open_answers()
    # `tools.bench` is imported already, so every checkout runs the models of this one.
    sys.path[:0] = [checkout, str(Path(checkout, "transformers"))]
    import_library(library, answer)
    study = importlib.import_module(study_name)
    model = study.model(**sizes)
    memory = memory_after_a_trivial_step(CONTESTANTS[library])
    _require_ngraph_from(Path(checkout))
    step = study.step(model, library, **options)
    answer(batches=len(model.batches))
    answer_with_steps(answer, step, itertools.cycle(model.batches), memory)


if __name__ == "__main__":
    serve(*json.loads(sys.argv[1]))
