"""A run in a file: its tensors, and all else that resuming and predicting need."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import ngraph as ng
from ngraph.cli.arguments import SETTINGS
from ngraph.cli.model import Model
from ngraph.cli.neon_networks import in_format_1
from ngraph.cli.recipe import Recipe
from ngraph.cli.recipes import RECIPES
from ngraph.cli.training import Progress, Training
from ngraph.data.coding import Coding

# Format 2 has the built-in networks of `ngraph.nn`. Format 3 adds image files, and tables with
# lookups and dates.
_VERSIONS = (1, 2, 3)


def _is_built_in(recipe: Recipe) -> bool:
    return any(recipe is own or recipe == in_format_1(own) for own in RECIPES)


def _is_new(training: Training) -> bool:
    """Whether the run reads its data in a way that format 1 has no place for."""
    coding, settings = training.problem.coding, training.settings
    is_augmented = settings["flip"] or settings["crop"]
    return bool(coding.is_image_files or "header" in (coding.table or ()) or is_augmented)


def _tree(training: Training) -> dict[str, Any]:
    return {"model": training.model.network, "optimizer": training.optimizer}


def save(path: Path, training: Training) -> None:
    # A run that has just diverged must not replace its last good state.
    training.require_finite_weights()
    recipe = training.model.recipe
    extra = {
        "run_version": 1 if in_format_1(recipe) is recipe and not _is_new(training) else 3,
        "recipe": recipe.name,
        "is_built_in": _is_built_in(recipe),
        "settings": dict(training.settings),
        "coding": asdict(training.problem.coding),
        "fingerprint": training.problem.fingerprint,
        "progress": asdict(training.progress),
        "weights": list(training.model.network.vars()),
    }
    ng.save(path, _tree(training), extra)


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    recipe: Recipe
    settings: dict[str, Any]
    coding: Coding
    fingerprint: str
    progress: Progress
    weights: list[str]

    def resume(self, training: Training) -> None:
        # Another run may have saved since `read`, and the progress must be that of the tensors.
        training.progress = Progress(**ng.load(self.path, _tree(training))["progress"])

    def model(self) -> Model:
        model = Model(self.recipe, self.settings, self.coding)
        if list(model.network.vars()) != self.weights:
            raise ValueError(
                f"{self.path}: its weights are not those of today's {self.recipe.name}"
            )
        ng.load(self.path, {"model": model.network}, strict=False)
        return model


def read(path: Path, recipes: Sequence[Recipe]) -> Checkpoint:
    """All but the tensors."""
    extra = ng.load(path, {}, strict=False)
    if not isinstance(extra, dict) or "run_version" not in extra:
        raise ValueError(f"{path}: not written by ngraph train")
    if extra["run_version"] not in _VERSIONS:
        raise ValueError(f"{path}: written by a newer ngraph train; upgrade ngraph")
    by_name = {recipe.name: recipe for recipe in recipes}
    if extra["recipe"] not in by_name:
        raise ValueError(f"{path}: its recipe {extra['recipe']!r} is not in this program")
    recipe = by_name[extra["recipe"]]
    # A changed copy of a recipe may well have its name and its weights.
    if extra.get("is_built_in") is False and _is_built_in(recipe):
        raise ValueError(
            f"{path}: its recipe is another program's {extra['recipe']}; "
            "give this command to that program"
        )
    return Checkpoint(
        path,
        in_format_1(recipe) if extra["run_version"] == 1 else recipe,
        dict.fromkeys(SETTINGS) | extra["settings"],
        Coding(**extra["coding"]),
        extra["fingerprint"],
        Progress(**extra["progress"]),
        extra["weights"],
    )
