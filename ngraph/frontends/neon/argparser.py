"""The command line that training scripts share."""

import argparse
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import ngraph.transformers as ngt

__all__ = ["NeonArgparser", "NgraphArgparser"]

_TRUTH = dict.fromkeys(["true", "yes", "on", "1"], 1) | dict.fromkeys(["false", "no", "off"], 0)


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2**32 - 1")
    return int(text)


class NgraphArgparser(argparse.ArgumentParser):
    """An `ArgumentParser` with the usual training flags. `default_overrides` is keyed by dest."""

    def __init__(
        self, *args: Any, default_overrides: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        kwargs.setdefault("formatter_class", argparse.ArgumentDefaultsHelpFormatter)
        super().__init__(*args, **kwargs)
        add, data_dir = self.add_argument, os.path.join(os.path.expanduser("~"), "nervana", "data")
        add("-b", "--backend", choices=ngt.transformer_choices(), default="cpu", help="back end")
        add("-z", "--batch_size", type=int, default=128, help="examples in a batch")
        add("-t", "--num_iterations", type=int, default=2000, help="batches to train on")
        add("--iter_interval", type=int, default=200, help="batches between reports")
        add("-e", "--epochs", type=int, default=10, help="passes over the data")
        add("-w", "--data_dir", default=data_dir, help="folder of the data sets")
        add("-o", "--output_file", default="output.hdf5", help="file for the callbacks' data")
        add("-v", "--verbose", action="count", default=1, help="say more; may be repeated")
        add("--no_progress_bar", action="store_true", help="show no progress bar")
        add("-r", "--rng_seed", type=_seed, help="seed for np.random")
        add("-s", "--save_path", help="file for checkpoints")
        add("-eval", "--eval_freq", type=int, help="epochs between evaluations")
        add("-l", "--log", dest="logfile", help="file for the log")
        add("--manifest", action="append", help="a data manifest; may be repeated")
        add("--manifest_root", help="folder that paths in manifests start from")
        add("-c", "--config", help="file of `key = value` lines; the command line wins over it")
        self.set_defaults(**default_overrides or {})

    def _given(self, args: list[str]) -> dict[str, Any]:
        """The options on the command line, found without running their checks and actions."""
        scout = argparse.ArgumentParser(
            self.prog,
            prefix_chars=self.prefix_chars,
            add_help=False,
            allow_abbrev=self.allow_abbrev,
            argument_default=argparse.SUPPRESS,
        )
        for action in self._actions:
            if action.option_strings:
                how: dict[str, Any] = {"action": "count"} if action.nargs == 0 else {"nargs": "?"}
                scout.add_argument(*action.option_strings, dest=action.dest, **how)
        return vars(scout.parse_known_args(args)[0])

    def _configured(self, path: str, given: Mapping[str, Any]) -> Iterator[str]:
        """The lines of a config file as arguments, less those that are `given`."""
        try:
            lines = Path(path).expanduser().read_text(encoding="utf-8-sig").splitlines()
        except (OSError, UnicodeError) as error:
            self.error(f"cannot read the config file {path}: {error}")
        options = [x for x in self._actions if x.option_strings]
        by_key = {x.dest: (x, x.option_strings[-1]) for x in options}
        by_key |= {flag.lstrip("-"): (x, flag) for x in options for flag in x.option_strings}
        for number, line in enumerate(map(str.strip, lines), 1):
            if not line or line[0] in "#;[":
                continue
            key, equals, value = map(str.strip, line.split(" #")[0].partition("="))
            if key.lstrip("-") not in by_key:
                self.error(f"{path}, line {number}: there is no option {key!r}")
            action, flag = by_key[key.lstrip("-")]
            if action.dest in given:
                continue
            if action.nargs == 0:
                times = int(value) if value.isdecimal() else _TRUTH.get(value.lower() or "true")
                if times is None:
                    self.error(f"{path}, line {number}: {key} must be true or false")
                yield from [flag] * times
            elif not equals:
                self.error(f"{path}, line {number}: expected `{key} = value`")
            else:
                yield from _arguments(action, flag, value)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Also reads the config file, seeds `np.random` and makes the back end the default."""
        args = list(sys.argv[1:] if args is None else args)
        given = self._given(args)
        if path := given.get("config", self.get_default("config")):
            end = args.index("--") if "--" in args else len(args)
            args[end:end] = self._configured(path, given)
        parsed: Any
        parsed, rest = super().parse_known_args(args, namespace)
        parsed.progress_bar = not parsed.no_progress_bar
        ngt.set_transformer_factory(ngt.make_transformer_factory(parsed.backend))
        if parsed.rng_seed is not None:
            np.random.seed(parsed.rng_seed)
        return parsed, rest

    def add_subparsers(self, **kwargs: Any) -> Any:
        # Otherwise a subcommand would be of this class, and its defaults would undo the flags.
        return super().add_subparsers(**{"parser_class": argparse.ArgumentParser, **kwargs})


def _arguments(action: argparse.Action, flag: str, value: str) -> list[str]:
    takes_several = action.nargs not in (None, "?")
    is_list = value[:1] + value[-1:] == "[]"
    if is_list and (takes_several or isinstance(action, argparse._AppendAction)):
        items = [x.strip() for x in value[1:-1].split(",") if x.strip()]
    else:
        items = value.split() if takes_several else [value]
    items = [x[1:-1] if len(x) > 1 and x[0] + x[-1] in ("''", '""') else x for x in items]
    return [flag, *items] if takes_several else [f"{flag}={x}" for x in items]


NeonArgparser = NgraphArgparser
