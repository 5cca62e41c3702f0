"""The flags. A setting that is left out is None, for the recipe or the checkpoint to fill in."""

import argparse
import ast
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ngraph as ng
from ngraph.cli import optimizers
from ngraph.cli.model import DTYPES
from ngraph.cli.recipe import Recipe

SIZES = ("width", "depth", "dropout", "context")
FORMAT: tuple[str, ...] = ("encoding", "delimiter", "decimal", "dates", "sheet")
READING = (*FORMAT, "target", "task", "categorical", "numeric", "ignore", "missing")
READING += ("no_header", "image_size")
# What a checkpoint keeps, since it decides the course of a run.
SETTINGS = (
    *SIZES,
    *READING,
    *("epochs", "batch_size", "seed", "dtype", "flip", "crop"),
    *("optimizer", "learning_rate", "schedule", "warmup", "weight_decay"),
    *("gradient_clip_norm", "gradient_clip_value", "weight_clip_value"),
)

_SWITCH: dict[str, Any] = {"action": "store_const", "const": True}


def _whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def _number(what: str, fits: Callable[[float], bool]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not (math.isfinite(value := float(text)) and fits(value)):
            raise argparse.ArgumentTypeError(f"{text!r} is not a number {what}")
        return value

    return number


_COUNT, _NATURAL = _whole_number(1), _whole_number(0)
_POSITIVE = _number("above 0", lambda x: x > 0)
_AMOUNT = _number("from 0 up", lambda x: x >= 0)
_SHARE = _number("from 0 to below 1", lambda x: 0 <= x < 1)


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser()


def _optimizer(text: str) -> str:
    try:
        return ast.unparse(optimizers.parse(text))
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError:
        raise argparse.ArgumentTypeError(f"no encoding is named {text!r}") from None
    return text


def _delimiter(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is neither tab nor a character between cells")
    return text


def _image_size(text: str) -> list[int]:
    sides = text.lower().split("x")
    if len(sides) > 2 or not all(side.isdecimal() and int(side) >= 4 for side in sides):
        raise argparse.ArgumentTypeError(f"{text!r} is not a size from 4 up, such as 64 or 96x64")
    return [int(sides[0]), int(sides[-1])]


def _add_data(command: argparse.ArgumentParser, help: str) -> Callable[..., Any]:
    add = command.add_argument_group("data").add_argument
    add("--data", type=_path, metavar="PATH", help=help)
    add("--encoding", type=_encoding, metavar="NAME", help="if it is not Unicode or Windows-1252")
    add("--delimiter", type=_delimiter, metavar="CHAR", help="between a table's cells, or tab")
    add("--decimal", choices=["point", "comma"], help="a table's decimal mark")
    add("--dates", choices=["day-first", "month-first", "year-first"], help="as in 01/02/03")
    add("--sheet", metavar="NAME", help="of a workbook")
    add("--no-header", **_SWITCH, help="a table's columns are named 1, 2 and so on")
    return add


def _add_settings(command: argparse.ArgumentParser, recipes: Sequence[Recipe]) -> None:
    command.add_argument("recipe", choices=[recipe.name for recipe in recipes])
    add = _add_data(
        command,
        "a table (CSV, Parquet, JSON Lines or .xlsx), a folder of images by class or of IDX files, "
        "an .npz file, or a text; by default the UCI "
        "optical digits (Alpaydin and Kaynak, CC BY 4.0), or part of Python's language reference",
    )
    add("--target", metavar="COLUMN", help="the column to predict")
    add("--task", choices=["classification", "regression"], help="by default, as the target suits")
    add("--categorical", action="append", metavar="COLUMN", help="read its cells as categories")
    add("--ignore", action="append", metavar="COLUMN", help="leave it out")
    add("--numeric", action="append", metavar="COLUMN", help="read it as numbers, and clip none")
    add("--missing", action="append", metavar="WORD", help="it means missing; replaces NA and such")
    add("--image-size", type=_image_size, metavar="N|WxH", help="for a folder of images (64)")
    add("--flip", **_SWITCH, help="mirror training images at random")
    add("--crop", **_SWITCH, help="crop training images at random")

    add = command.add_argument_group("model", "The recipe has defaults for these.").add_argument
    add("--width", type=_COUNT, metavar="N", help="units or channels of the first layer")
    add("--depth", type=_COUNT, metavar="N", help="layers, stages or blocks")
    add("--dropout", type=_SHARE, metavar="P", help="the share of units dropped in training")
    add("--context", type=_COUNT, metavar="N", help="characters in an example")
    add("--dtype", choices=DTYPES, help="of the arithmetic (float32)")

    add = command.add_argument_group("training", "The recipe has defaults for these.").add_argument
    add("--epochs", type=_COUNT, metavar="N", help="passes over the data")
    add("--batch-size", type=_COUNT, metavar="N", help="examples in a step")
    add("--seed", type=_NATURAL, metavar="N", help="for weights, order and dropout (0)")
    add(
        "--optimizer",
        type=_optimizer,
        metavar="NAME",
        help=f"{', '.join(optimizers.OPTIMIZERS)}; or a call, as in 'SGD(momentum=0.9)'",
    )
    add("--learning-rate", "--lr", type=_POSITIVE, metavar="X", help="the peak rate")
    add("--schedule", choices=optimizers.SCHEDULES, help="how the rate falls (cosine)")
    add("--warmup", type=_SHARE, metavar="P", help="the share of steps in which the rate rises")
    add("--weight-decay", type=_AMOUNT, metavar="X", help="as the optimizer defines it")
    add("--gradient-clip-norm", type=_AMOUNT, metavar="X", help="for all gradients; 0 is off")
    add("--gradient-clip-value", type=_POSITIVE, metavar="X", help="for each gradient element")
    add("--weight-clip-value", type=_POSITIVE, metavar="X", help="for each weight")


def _add_train(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--distributed", action="store_true", help="share each batch among the ranks of mpiexec")
    add = command.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print the outcome as one JSON object")
    add("--plot", type=_path, metavar="FILE", help="draw the curves, as .png, .svg or .pdf")
    add("--checkpoint", type=_path, metavar="PATH", help="save at intervals, the end and Ctrl-C")
    add("--checkpoint-every", type=_COUNT, metavar="STEPS", help="by default each epoch or minute")
    add("--overwrite", action="store_true", help="replace an existing checkpoint")
    add(
        "--resume",
        nargs="?",
        const=True,
        type=_path,
        metavar="PATH",
        help="go on from --checkpoint, or from PATH",
    )


def parse(arguments: Sequence[str] | None, recipes: Sequence[Recipe]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("ngraph", description=ng.__doc__)
    parser.add_argument("--version", action="version", version=f"ngraph {ng.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="train a model, and test it on held-out data")
    predict = commands.add_parser("predict", help="write a trained model's predictions as CSV")
    generate = commands.add_parser("generate", help="sample text from a trained model")
    export = commands.add_parser("export", help="write a trained model as ONNX")
    explain = commands.add_parser("explain", help="show what a training step compiles to")
    for command in (train, predict, generate, explain):
        command.add_argument("-b", "--backend", help="by default NGRAPH_BACKEND, or else cpu")
    for command in (train, predict, generate):
        command.add_argument(
            "--check-finite", action="store_true", help="stop at NaN, and say where it began"
        )
    for command in (predict, generate, export):
        command.add_argument("checkpoint", type=_path, help="a file from train --checkpoint")
    for command in (train, explain):
        _add_settings(command, recipes)
    _add_train(train)
    explain.add_argument(
        "--html", type=_path, metavar="FILE", help="write a page, with the graph and the profile"
    )
    export.add_argument(
        "-o", "--output", type=_path, required=True, metavar="FILE", help="to write"
    )

    _add_data(predict, "a table, an .npz file, or IDX images; by default the held-out digits")
    predict.add_argument("-o", "--output", type=_path, metavar="FILE", help="instead of stdout")
    predict.add_argument(
        "--inputs",
        type=_path,
        metavar="FILE",
        help="also write the exported model's input, as .npy",
    )

    add = generate.add_argument
    add("--prompt", default="", metavar="TEXT", help="the text to continue")
    add("--length", type=_NATURAL, default=400, metavar="N", help="characters to add (400)")
    add("--temperature", type=_AMOUNT, default=0.8, metavar="X", help="0 takes the likeliest (0.8)")
    add("--seed", type=_NATURAL, default=0, metavar="N", help="for the draws (0)")

    info = commands.add_parser("info", help="list the back ends, and why any is unavailable")
    info.add_argument("--json", action="store_true", help="print one JSON object")

    options = parser.parse_args(arguments)
    if options.command == "train" and options.checkpoint is None:
        if options.resume is True:
            train.error("--resume needs --checkpoint PATH")
        if not options.resume and (options.checkpoint_every or options.overwrite):
            train.error("--checkpoint-every and --overwrite need --checkpoint PATH")
    return options
