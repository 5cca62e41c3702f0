"""An optimizer and its schedule, from the flags."""

import ast
import contextlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ngraph import optim
from ngraph.cli.recipe import Recipe
from ngraph.optim.rule import Rule
from ngraph.util import checks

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
_LIMITS = ("gradient_clip_norm", "gradient_clip_value", "weight_clip_value")
# A recipe's rate suits Adam. These rules step as far as Adam does at these multiples of it.
_RELATIVE_RATES = {
    **dict.fromkeys([optim.Adam, optim.AdamW, optim.Nadam, optim.RMSProp], 1),
    **dict.fromkeys([optim.Adamax, optim.SOAP], 3),
    **dict.fromkeys([optim.Adafactor, optim.Adagrad, optim.Ftrl, optim.LAMB], 10),
    optim.Lion: 0.5,
}
# The steps of these are as long as the gradient. Rules in neither table keep their own rate.
_RATES = {optim.SGD: 0.05, optim.Shampoo: 0.02, optim.VariationalSGD: 0.05}
# The squared error curves more sharply than the cross entropy, so such steps must be shorter.
_REGRESSION_SHARE = 0.2
_NATURAL_RATE = 0.1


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


def kinds(text: str) -> set[type]:
    """The optimizers that an expression names."""
    return {OPTIMIZERS[x.id.lower()] for x in ast.walk(parse(text)) if isinstance(x, ast.Name)}


def uses_recipes_rule(recipe: Recipe, text: str) -> bool:
    """Whether the expression is the recipe's rule, perhaps in wrappers."""
    named = kinds(text) - kinds(recipe.optimizer)
    return not any(issubclass(kind, Rule | optim.NaturalGradient) for kind in named)


def _default_rate(kind: Any, recipe: Recipe, examples: int, has_classes: bool) -> float:
    if kind in kinds(recipe.optimizer):
        return recipe.learning_rate
    if kind is optim.SGLD:
        # Its step grows with the number of examples.
        return 6 * recipe.learning_rate / examples
    if kind in _RELATIVE_RATES:
        return _RELATIVE_RATES[kind] * recipe.learning_rate
    if kind in _RATES:
        return _RATES[kind] * (1 if has_classes else _REGRESSION_SHARE)
    return float(inspect.signature(kind).parameters["learning_rate"].default)


def _common(settings: Mapping[str, Any]) -> dict[str, float]:
    # A limit of 0 is off, but a decay of 0 must replace the rule's own.
    common = {name: settings[name] for name in _LIMITS if settings[name]}
    decay = settings["weight_decay"]
    return common if decay is None else common | {"weight_decay": decay}


def _default_arguments(
    steps: int, examples: int, batch_size: int, has_classes: bool
) -> dict[type, dict[str, Any]]:
    """What each optimizer gets, unless the expression says otherwise."""
    return {
        optim.Accumulate: {"every": 2},
        # A longer memory would keep the first, random weights in the average.
        optim.EMA: {"decay": min(max(1 - 20 / steps, 0), 0.999)},
        # Any other start makes the first step forget the first weights.
        optim.Ftrl: {"initial_accumulator": 1e-12},
        optim.NaturalGradient: {
            "kind": "logits" if has_classes else "gaussian",
            "axis": "Y",
            # One batch says little about the Fisher matrix.
            "damp": 0.1,
            "maxiter": 10,
        },
        # This bounds the noise in weights that have no gradient.
        optim.SGLD: {"data_size": examples, "eps_root": 1e-2},
        optim.VariationalSGD: {"batch_size": batch_size, "data_size": examples},
    }


def make_optimizer(
    recipe: Recipe, settings: Mapping[str, Any], steps: int, examples: int, has_classes: bool
) -> optim.Optimizer:
    defaults = _default_arguments(steps, examples, settings["batch_size"], has_classes)

    def schedule(rate: float, updates: int) -> Any:
        warmup = round(settings["warmup"] * updates)
        decay = SCHEDULES[settings["schedule"]](rate, max(updates - warmup, 1))
        return optim.Warmup(decay, warmup, rate / (warmup + 1)) if warmup else decay

    def value(node: ast.expr, updates: int) -> Any:
        """`updates` is how many an optimizer at this place in the expression will make."""
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(value(x, updates) for x in node.elts)
        if isinstance(node, ast.Name):
            return made(OPTIMIZERS[node.id.lower()], [], {}, updates)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            keywords = {str(x.arg): x.value for x in node.keywords}
            return made(OPTIMIZERS[node.func.id.lower()], node.args, keywords, updates)
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise ValueError(f"--optimizer: {ast.unparse(node)} is not a plain value") from None

    def made(
        kind: Any, arguments: list[ast.expr], keywords: dict[str, ast.expr], updates: int
    ) -> Any:
        takes = inspect.signature(kind).parameters
        if len(arguments) > len(takes):
            raise ValueError(f"--optimizer: too many arguments for {kind.__name__}")
        nodes = dict(zip(takes, arguments)) | keywords
        inner = nodes.pop("inner", None) if "inner" in takes else None
        given = defaults.get(kind, {}) | {name: value(x, updates) for name, x in nodes.items()}
        if kind is optim.Accumulate:
            updates //= checks.positive_count("Accumulate's every", given["every"])
        if kind is optim.NaturalGradient and inner is None:
            # An adaptive rule would undo the scale of a natural gradient.
            inner = parse(f"SGD({settings['learning_rate'] or _NATURAL_RATE})")
        if "inner" in takes:
            given["inner"] = value(inner or parse(recipe.optimizer), updates)
        if "common" in takes:
            given = _common(settings) | given
        for name in takes.keys() & {"learning_rate", "max_learning_rate"}:
            rate = given.get(name, settings["learning_rate"])
            rate = _default_rate(kind, recipe, examples, has_classes) if rate is None else rate
            given[name] = schedule(rate, updates) if name == "learning_rate" else rate
        try:
            return kind(**given)
        except TypeError as error:
            raise ValueError(f"--optimizer: {error}") from None

    optimizer: optim.Optimizer = value(parse(settings["optimizer"]), steps)
    needs_scale = settings["dtype"] == "float16" and "LossScale" not in settings["optimizer"]
    return optim.LossScale(optimizer) if needs_scale else optimizer


def wrapped(optimizer: Any, kind: type) -> Any:
    """The optimizer of that kind in a chain of wrappers, or None."""
    while optimizer is not None and not isinstance(optimizer, kind):
        optimizer = getattr(optimizer, "inner", None)
    return optimizer
