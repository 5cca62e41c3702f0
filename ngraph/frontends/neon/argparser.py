"""The command line that training scripts share."""

import argparse
import io
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import configargparse
import numpy as np

import ngraph.transformers as ngt
from ngraph.util import legacy

__all__ = ["NeonArgparser", "NgraphArgparser"]


def _seed(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**32):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 to 2**32 - 1")
    return int(text)


def _backend(name: str) -> str:
    if name in legacy.BACK_ENDS and name not in ngt.transformer_choices():
        raise argparse.ArgumentTypeError(legacy.absence(name, legacy.BACK_ENDS[name]))
    return name


def _unquoted(item: Any) -> Any:
    is_quoted = isinstance(item, str) and len(item) > 1 and item[0] + item[-1] in ("''", '""')
    return item[1:-1] if is_quoted else item


class _Repeats(list[Any]):
    """The values of a key that is on several lines."""


class _ConfigReader(configargparse.DefaultConfigFileParser):  # type: ignore[misc]
    def parse(self, stream: io.TextIOBase) -> dict[str, Any]:
        found: dict[str, _Repeats] = {}
        for number, line in enumerate(stream):
            # The blank lines keep the number in an error right.
            alone = _named(io.StringIO("\n" * number + line), getattr(stream, "name", "stream"))
            for key, value in super().parse(alone).items():
                found.setdefault(key, _Repeats()).append(value)
        return {key: values if len(values) > 1 else values[0] for key, values in found.items()}


def _named(stream: io.StringIO, name: str) -> io.StringIO:
    stream.name = name
    return stream


class NgraphArgparser(configargparse.ArgumentParser):  # type: ignore[misc]
    """ConfigArgParse's parser with the usual training flags. `default_overrides` is by dest."""

    def __init__(
        self, *args: Any, default_overrides: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> None:
        kwargs.setdefault("formatter_class", argparse.ArgumentDefaultsHelpFormatter)
        kwargs.setdefault("config_file_open_func", self._open)
        kwargs.setdefault("config_file_parser_class", _ConfigReader)
        super().__init__(*args, **kwargs)
        add, data_dir = self.add_argument, os.path.join(os.path.expanduser("~"), "nervana", "data")
        backends = ngt.transformer_choices()
        add("-b", "--backend", type=_backend, choices=backends, default="cpu", help="back end")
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
        add("-c", "--config", is_config_file=True, help="file of `key = value` lines")
        self.set_defaults(**default_overrides or {})

    def _open(self, path: str, mode: str = "r") -> Any:
        if mode != "r":
            return open(path, mode, encoding="utf-8")
        from ngraph.data.files import read_text  # slow to import

        try:
            return _named(io.StringIO(read_text(Path(path), None, [])), path)
        except ValueError as error:
            # The reader's advice is about flags of `ngraph train`.
            self.error(f"cannot read the config file {str(error).partition('; ')[0]}")

    def get_possible_config_keys(self, action: argparse.Action) -> list[str]:
        """An option's long flags, and then its short ones and its dest."""
        keys: list[str] = super().get_possible_config_keys(action)
        if not action.option_strings or getattr(action, "is_write_out_config_file_arg", False):
            return keys
        taken = {flag.lstrip("-") for flag in self._option_string_actions}
        others = [*action.option_strings, *(flag.lstrip("-") for flag in action.option_strings)]
        return list(dict.fromkeys(keys + others + [action.dest] * (action.dest not in taken)))

    def convert_item_to_command_line_arg(self, action: Any, key: str, value: Any) -> list[str]:
        """Also takes `key = 1 2` for several values, and a line for each use of a repeated flag."""
        if isinstance(value, _Repeats):
            adds_up = isinstance(action, argparse._AppendAction | argparse._CountAction)
            lines: Iterable[Any] = value if adds_up else value[-1:]
            return [x for y in lines for x in self.convert_item_to_command_line_arg(action, key, y)]
        if isinstance(value, str) and action is not None and action.nargs not in (None, "?", 0):
            value = [value.split()] if isinstance(action, argparse._AppendAction) else value.split()
        if isinstance(value, list):
            value = list(map(_unquoted, value))
        return list(super().convert_item_to_command_line_arg(action, key, value))

    def parse_known_args(
        self, args: Any = None, namespace: Any = None, *more: Any, **keywords: Any
    ) -> Any:
        """Also seeds `np.random`, and makes the back end the default."""
        parsed, rest = super().parse_known_args(args, namespace, *more, **keywords)
        parsed.progress_bar = not parsed.no_progress_bar
        ngt.set_transformer_factory(ngt.make_transformer_factory(parsed.backend))
        if parsed.rng_seed is not None:
            np.random.seed(parsed.rng_seed)
        return parsed, rest

    def add_subparsers(self, **kwargs: Any) -> Any:
        # Otherwise a subcommand would be of this class, and its defaults would undo the flags.
        return super().add_subparsers(**{"parser_class": argparse.ArgumentParser, **kwargs})


NeonArgparser = NgraphArgparser
