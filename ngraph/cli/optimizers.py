"""An optimizer and its schedule, from the flags."""

import ast
import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ngraph import optim
from ngraph.cli.recipe import Recipe

OPTIMIZERS: dict[str, Any] = {
    name.lower(): x
    for name in optim.__all__
    if inspect.isclass(x := getattr(optim, name))
    and issubclass(x, optim.Optimizer)
    and x is not optim.Optimizer
}
SCHEDULES: dict[str, Callable[[float, int], Any]] = {
    "cosine": optim.CosineDecay,
    "constant": lambda rate, steps: rate,
    "linear": optim.PolynomialDecay,
    "exponential": lambda rate, steps: optim.ExponentialDecay(rate, steps, 0.01),
    "inverse-time": lambda rate, steps: optim.InverseTimeDecay(rate, steps, 9),
    "step": lambda rate, steps: optim.PiecewiseConstant(
        [steps * 0.5, steps * 0.75], [rate, rate / 10, rate / 100]
    ),
}
_COMMON = ("weight_decay", "gradient_clip_norm", "gradient_clip_value", "weight_clip_value")


def parse(text: str) -> ast.expr:
    """An expression such as `sgd` or `EMA(SGD(momentum=0.9))`. It is never run as Python."""
    tree = None
    with contextlib.suppress(SyntaxError):
        tree = ast.parse(text.strip(), mode="eval").body
    if not isinstance(tree, ast.Name | ast.Call):
        raise ValueError(f"{text!r} is neither a name nor a call, as SGD(momentum=0.9) is")
    for node in ast.walk(tree):
        if isinstance(node, ast.Name):
            if (kind := OPTIMIZERS.get(node.id.lower().replace("_", ""))) is None:
                raise ValueError(f"no optimizer is named {node.id!r}: {', '.join(OPTIMIZERS)}")
            node.id = kind.__name__
    return tree


def make_optimizer(
    recipe: Recipe, settings: Mapping[str, Any], steps: int, examples: int
) -> optim.Optimizer:
    def schedule(rate: float) -> Any:
        warmup = round(settings["warmup"] * steps)
        decay = SCHEDULES[settings["schedule"]](rate, max(steps - warmup, 1))
        return optim.Warmup(decay, warmup, rate / (warmup + 1)) if warmup else decay

    def value(node: ast.expr) -> Any:
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(map(value, node.elts))
        if isinstance(node, ast.Name):
            return made(OPTIMIZERS[node.id.lower()], [], {})
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            keywords = {str(x.arg): value(x.value) for x in node.keywords}
            return made(OPTIMIZERS[node.func.id.lower()], list(map(value, node.args)), keywords)
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise ValueError(f"--optimizer: {ast.unparse(node)} is not a plain value") from None

    def made(kind: Any, arguments: list[Any], keywords: dict[str, Any]) -> Any:
        takes = inspect.signature(kind).parameters
        if len(arguments) > len(takes):
            raise ValueError(f"--optimizer: too many arguments for {kind.__name__}")
        given = dict(zip(takes, arguments)) | keywords
        known = {"batch_size": settings["batch_size"], "data_size": examples, "kind": "logits"}
        given = {name: x for name, x in known.items() if name in takes} | given
        if "inner" in takes and "inner" not in given:
            given["inner"] = value(parse(recipe.optimizer))
        if "common" in takes:
            given = {name: settings[name] for name in _COMMON if settings[name]} | given
        rate = given.get("learning_rate", settings["learning_rate"])
        if "learning_rate" in takes:
            if rate is None:
                # The recipe's rate suits Adam. Other rules take steps on scales of their own.
                own = takes["learning_rate"].default
                is_tuned = issubclass(kind, optim.Adam) or own is inspect.Parameter.empty
                rate = recipe.learning_rate if is_tuned else own
            given["learning_rate"] = schedule(rate)
        elif "max_learning_rate" in takes:
            given.setdefault("max_learning_rate", rate or recipe.learning_rate)
        try:
            return kind(**given)
        except TypeError as error:
            raise ValueError(f"--optimizer: {error}") from None

    optimizer: optim.Optimizer = value(parse(settings["optimizer"]))
    needs_scale = settings["dtype"] == "float16" and "LossScale" not in settings["optimizer"]
    return optim.LossScale(optimizer) if needs_scale else optimizer


def wrapped(optimizer: Any, kind: type) -> Any:
    """The optimizer of that kind in a chain of wrappers, or None."""
    while optimizer is not None and not isinstance(optimizer, kind):
        optimizer = getattr(optimizer, "inner", None)
    return optimizer
