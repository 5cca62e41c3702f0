"""The command line."""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable, Sequence

from tqdm import tqdm

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.cli.recipes import mlp
from ngraph.data import load_digits, load_idx

_RECIPES = {"mlp": mlp.train}


def _whole_number(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("ngraph", description=ng.__doc__)
    parser.add_argument("--version", action="version", version=f"ngraph {ng.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    train = commands.add_parser("train", help="train a model, and test it on held-out data")
    add, count = train.add_argument, _whole_number(1)
    add("recipe", choices=_RECIPES)
    add(
        "--data",
        metavar="PATH",
        help="a folder of MNIST-style IDX files; by default the UCI optical digits "
        "(Alpaydin and Kaynak, CC BY 4.0)",
    )
    add("-b", "--backend", help="by default NGRAPH_BACKEND, or else cpu")
    add("--epochs", type=count, default=20, metavar="N", help="passes over the data (20)")
    add("--batch-size", type=count, default=64, metavar="N", help="examples in a step (64)")
    add("--seed", type=_whole_number(0), default=0, metavar="N", help="for weights and order (0)")
    add("--json", action="store_true", help="print the outcome as one JSON object")
    return parser


def _train(options: argparse.Namespace) -> None:
    start = time.perf_counter()
    transformer = (
        ngt.allocate_transformer(options.backend) if options.backend else ngt.make_transformer()
    )
    data = load_digits() if options.data is None else load_idx(options.data)
    steps = options.epochs * math.ceil(len(data.train) / options.batch_size)
    # With --json, the bar shows only on a terminal.
    with tqdm(total=steps, unit="step", disable=None if options.json else False) as bar:

        def on_step(loss: float) -> None:
            if not math.isfinite(loss):
                raise ValueError(f"training diverged: the loss is {loss}")
            bar.set_postfix_str(f"loss {loss:.4f}", refresh=False)
            bar.update()

        loss, accuracy = _RECIPES[options.recipe](
            data, transformer, options.epochs, options.batch_size, options.seed, on_step
        )
    backend, seconds = transformer.transformer_name, time.perf_counter() - start
    if options.json:
        outcome = {"final_loss": loss, "test_accuracy": accuracy, "seconds": seconds}
        print(json.dumps({"backend": backend, **outcome}))
    else:
        print(
            f"final loss {loss:.4f}, test accuracy {accuracy:.2%} on {len(data.test):,} examples, "
            f"{seconds:.1f} s on {backend}"
        )


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        _train(options)
        sys.stdout.flush()
    except (ValueError, OSError, MemoryError, ng.UnsupportedTransformerException) as error:
        print(f"ngraph: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("ngraph: interrupted", file=sys.stderr)
        return 130
    return 0
