"""The command line."""

import atexit
import gc
import os
import sys
from argparse import Namespace
from collections.abc import Sequence

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.cli.arguments import parse
from ngraph.cli.explain import explain
from ngraph.cli.export import export
from ngraph.cli.generate import generate
from ngraph.cli.info import info
from ngraph.cli.output import Outputs
from ngraph.cli.predict import predict
from ngraph.cli.recipe import Recipe
from ngraph.cli.recipes import RECIPES
from ngraph.cli.team import Ranks, Team
from ngraph.cli.train import train
from ngraph.util import system

_COMMANDS = {f.__name__: f for f in (train, predict, generate, explain, export)}
# These are reported in a line, without a traceback.
_REFUSALS = ValueError, OSError, MemoryError, ImportError, ng.UnsupportedTransformerException


def _transformer(options: Namespace) -> ngt.Transformer:
    if "check_finite" not in options:
        # The command runs no step by default, and only needs a place for weights.
        return ngt.allocate_transformer("numpy")
    if options.backend:
        return ngt.allocate_transformer(options.backend, check_finite=options.check_finite)
    return ngt.make_transformer(check_finite=options.check_finite)


def main(arguments: Sequence[str] | None = None, recipes: Sequence[Recipe] = RECIPES) -> int:
    """Run the command with these recipes on offer. Returns the exit status."""
    if arguments is None:
        system.write_streams_in_utf8()
        # The process is this command, and collecting what it imported would delay its exit.
        atexit.register(gc.freeze)
    options = parse(arguments, recipes)
    options.team = Team()
    try:
        if options.command == "info":
            return info(options)
        if getattr(options, "distributed", False):
            options.team = Ranks()
        with _transformer(options).as_default(), Outputs() as options.outputs:
            _COMMANDS[options.command](options, recipes)
        sys.stdout.flush()
    except _REFUSALS as error:
        if system.is_broken_pipe(error):
            # The reader, such as `head`, has had enough. Python would try to flush again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        where = f" on rank {options.team.rank}" * (options.team.size > 1)
        cause = str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))
        print(f"ngraph: error{where}: {cause}", file=sys.stderr)
        options.team.give_up()
        return 1
    except KeyboardInterrupt as interrupt:
        if not options.team.rank:
            print(f"ngraph: interrupted{interrupt}", file=sys.stderr)
        return 130
    return 0
