"""`ngraph train`."""

import contextlib
import json
import math
import signal
import threading
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

import ngraph as ng
from ngraph import optim
from ngraph.cli import checkpoints, optimizers, plot, scores
from ngraph.cli.arguments import FORMAT, READING, SETTINGS, SIZES
from ngraph.cli.output import show_notes
from ngraph.cli.problem import Problem, hides_progress, load_problem
from ngraph.cli.recipe import Recipe
from ngraph.cli.training import Training
from ngraph.util import launch, system

_MOST_ADDED_EPOCHS = 300
_SECONDS_BETWEEN_SAVES = 60


def _flag(name: str, value: Any) -> str:
    flag = f"--{name.replace('_', '-')}"
    return f"no {flag}" if value is None else flag if value is True else f"{flag} {value}"


def _earlier_run(options: Namespace, recipes: Sequence[Recipe]) -> checkpoints.Checkpoint | None:
    """The run to go on with, whose settings then fill in `options`."""
    if isinstance(options.resume, Path):
        options.checkpoint = options.checkpoint or options.resume
    source = options.checkpoint if options.resume is True else options.resume
    if (path := options.checkpoint) is not None and not options.team.rank:
        options.outputs.claim(path, options.data, options.plot)
        is_resumed = source is not None and source.resolve() == path.resolve()
        if path.exists() and not (is_resumed or options.overwrite):
            raise ValueError(f"{path}: exists; give --resume to go on with it, or --overwrite")
    if source is None:
        return None
    if not source.exists():
        raise ValueError(f"{source}: no checkpoint to resume; leave out --resume to start the run")
    earlier = checkpoints.read(source, recipes)
    if earlier.recipe.name != options.recipe:
        raise ValueError(f"{source}: its recipe is {earlier.recipe.name}, not {options.recipe}")
    for name in SETTINGS:
        saved, given = earlier.settings[name], getattr(options, name)
        # The data may have moved from a workbook to another format.
        if given is None and (
            name != "sheet" or str(options.data).lower().endswith((".xlsx", ".xlsm"))
        ):
            setattr(options, name, saved)
        # The fingerprint shows whether another format gives the same values.
        elif given != saved and name not in FORMAT:
            raise ValueError(
                f"{source}: its run has {_flag(name, saved)}, not {_flag(name, given)}; "
                "resume with the same settings, or start another run"
            )
    return earlier


def fill_in_defaults(recipe: Recipe, options: Namespace) -> None:
    for name in SIZES:
        if name not in recipe.sizes and getattr(options, name) is not None:
            raise ValueError(f"{recipe.name} has no --{name}")
    own = ("batch_size", "optimizer", "warmup", "gradient_clip_norm")
    defaults = {name: getattr(recipe, name) for name in own} | dict(recipe.sizes)
    defaults |= {"seed": 0, "schedule": "cosine", "dtype": "float32"}
    if optim.Ftrl in optimizers.kinds(options.optimizer or recipe.optimizer):
        # Its weights are proportional to its rate, so they would fall to 0 with it.
        defaults |= {"schedule": "constant", "warmup": 0.0}
    for name, value in defaults.items():
        if getattr(options, name) is None:
            setattr(options, name, value)


def _fit_to_data(recipe: Recipe, options: Namespace, examples: int) -> None:
    """Fill in the defaults that depend on the number of training examples."""
    steps_per_epoch = math.ceil(examples / options.batch_size)
    if options.epochs is None:
        enough = recipe.fewest_steps // steps_per_epoch
        options.epochs = max(recipe.epochs, min(enough, _MOST_ADDED_EPOCHS))
    # Each rule defines decay in its own way, so the recipe's suits no other.
    if options.weight_decay is None and optimizers.uses_recipes_rule(recipe, options.optimizer):
        options.weight_decay = recipe.weight_decay
        if recipe.total_decay is not None:
            steps = max(options.epochs * steps_per_epoch, recipe.fewest_steps)
            rate = options.learning_rate or recipe.learning_rate
            # Any more would keep a handful of examples from being learned at all.
            total = recipe.total_decay * min(max(recipe.fewest_examples / examples, 1), 2)
            options.weight_decay = total / (rate * steps)


def new_training(
    recipe: Recipe, options: Namespace, problem: Problem, is_resumed: bool = False
) -> Training:
    if not is_resumed:
        _fit_to_data(recipe, options, len(problem.data.train))
    settings = {name: getattr(options, name) for name in SETTINGS}
    return Training(recipe, settings, problem, options.team)


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Lists Ctrl-C and SIGTERM instead of acting on them. A second one acts at once."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()

    def note(number: int, frame: object) -> None:
        if received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = system.STOP_SIGNALS if is_main else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _run(training: Training, options: Namespace) -> bool:
    """Train, saving on the way. Returns whether a signal came."""
    progress, last_save = training.progress, -math.inf
    hidden = hides_progress(options)
    bar = tqdm(total=training.steps, initial=progress.step, unit="step", disable=hidden)
    with bar, _deferred_signals() as signals:
        for loss in training.run():
            bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
            bar.update()
            stops = bool(options.team.total(len(signals))[0])
            if options.checkpoint_every:
                is_due = progress.step % options.checkpoint_every == 0
            else:
                ends_epoch = progress.step % training.steps_per_epoch == 0
                wait = 1 if ends_epoch else _SECONDS_BETWEEN_SAVES
                is_due = time.monotonic() - last_save >= wait
            is_due |= stops or progress.step == training.steps
            if options.checkpoint and is_due and not options.team.rank:
                checkpoints.save(options.checkpoint, training)
                last_save = time.monotonic()
            if stops:
                return True
    return False


def train(options: Namespace, recipes: Sequence[Recipe]) -> None:
    start, notes = time.perf_counter(), list[str]()
    earlier = _earlier_run(options, recipes)
    recipe = earlier.recipe if earlier else next(x for x in recipes if x.name == options.recipe)
    fill_in_defaults(recipe, options)
    is_first = not options.team.rank
    if options.plot and is_first:
        options.outputs.claim(options.plot, options.data)
        figure = plot.new_figure(options.plot)
    # The built-in data would refuse the flags that the run kept for its own file.
    lacks_data = options.data is None and any(getattr(options, name) for name in READING)
    problem = (
        None
        if earlier and lacks_data
        else load_problem(recipe, options, notes, earlier.coding if earlier else None)
    )
    if earlier and (problem is None or earlier.fingerprint != problem.fingerprint):
        raise ValueError(f"{earlier.path}: its run had other data; give the same --data to resume")
    assert problem is not None
    flags = {f"--{name.replace('_', '-')}": getattr(options, name) for name in SETTINGS}
    options.team.require_same({"the recipe": recipe.name, "the data": problem.fingerprint, **flags})
    training = new_training(recipe, options, problem, is_resumed=earlier is not None)
    if earlier:
        earlier.resume(training)
        if is_first and options.checkpoint.resolve() != earlier.path.resolve():
            checkpoints.save(options.checkpoint, training)
    options.team.require_same({"the step to start from": training.progress.step})
    if options.team.size < launch.ranks():
        notes.append(f"each of {launch.ranks()} ranks trains alone; did you mean --distributed?")
    show_notes(notes * is_first)

    was_stopped, baselines = _run(training, options), scores.baselines(problem)
    if options.plot and is_first:
        plot.draw(figure, options.plot, training, baselines)
    if was_stopped:
        saved = f"; saved {options.checkpoint}, give --resume to go on" * bool(options.checkpoint)
        raise KeyboardInterrupt(f" after step {training.progress.step} of {training.steps}{saved}")
    outcome = {"backend": ng.default_transformer().transformer_name, **training.progress.epochs[-1]}
    if "baseline_accuracy" in baselines and "test_balanced_accuracy" not in outcome:
        # The run ended in a release that did not keep this score.
        outcome |= scores.evaluate(training.model, problem, options.team)
    if problem.text is None:
        del outcome["test_loss"]
    outcome |= {**baselines, "seconds": time.perf_counter() - start}
    if is_first:
        print(json.dumps(outcome) if options.json else scores.summary(problem, outcome))
