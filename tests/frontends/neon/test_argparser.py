import os

import numpy as np
import pytest

import ngraph.transformers as ngt
from ngraph.frontends.neon.argparser import NeonArgparser, NgraphArgparser


@pytest.fixture(autouse=True)
def _factory():
    yield
    ngt.set_transformer_factory(None)


def test_the_defaults():
    unset = ["rng_seed", "save_path", "eval_freq", "logfile", "manifest", "manifest_root", "config"]

    assert vars(NeonArgparser("A script").parse_args([])) == dict.fromkeys(unset) | {
        "backend": "cpu",
        "batch_size": 128,
        "num_iterations": 2000,
        "iter_interval": 200,
        "epochs": 10,
        "data_dir": os.path.expanduser("~/nervana/data"),
        "output_file": "output.hdf5",
        "verbose": 1,
        "no_progress_bar": False,
        "progress_bar": True,
    }
    assert "(default: 128)" in NgraphArgparser().format_help()


def test_flags_choose_the_back_end_and_seed_numpy():
    parser = NgraphArgparser(default_overrides={"batch_size": 7, "epochs": 1})
    line = "-b numpy -r 0 -vv -e 3 -eval 4 -l x.log --manifest a --manifest b --no_progress_bar"

    args = parser.parse_args(line.split())

    assert ngt.make_transformer().transformer_name == "numpy"
    assert np.random.rand() == np.random.RandomState(0).rand()
    assert (args.batch_size, args.verbose, args.epochs, args.eval_freq) == (7, 3, 3, 4)
    assert (args.logfile, args.manifest, args.progress_bar) == ("x.log", ["a", "b"], False)


def test_a_config_file_gives_way_to_the_command_line(tmp_path):
    lines = ["# note", "batch_size = 5", "epochs=2 # few", "", "no_progress_bar = true"]
    lines += ["manifest = [a, b]", "sizes = 1 2", "log = 'my log'", "shift = -1e-3"]
    (tmp_path / "run.cfg").write_text("\n".join(lines))
    parser = NgraphArgparser()
    parser.add_argument("name")
    parser.add_argument("--sizes", type=int, nargs="+", required=True)
    parser.add_argument("--shift", type=float)

    args = parser.parse_args(["-z", "9", "-c", str(tmp_path / "run.cfg"), "first"])

    assert (args.batch_size, args.epochs, args.progress_bar, args.name) == (9, 2, False, "first")
    assert (args.manifest, args.sizes, args.shift) == (["a", "b"], [1, 2], -0.001)
    assert args.logfile == "my log"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\ncolour = 3", "unrecognized arguments: --colour=3"),
        ("\n= 3", "line 2"),
        ("epochs", "--epochs: invalid int value"),
        ("no_progress_bar = maybe", "Expecting 'true', 'false'"),
        ("backend = hetr", "DataParallel"),
        ("backend = abacus", "invalid choice"),
        ("rng_seed = -1", "whole number"),
        (None, "cannot read the config file"),
    ],
)
def test_a_bad_config_file_is_a_usage_error(tmp_path, capsys, text, cause):
    if text is not None:
        (tmp_path / "run.cfg").write_text(text)

    with pytest.raises(SystemExit):
        NgraphArgparser().parse_args(["--config", str(tmp_path / "run.cfg")])
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_default_files_give_way_to_later_ones_and_to_all_else(tmp_path, encoding):
    files = {
        "a.cfg": "[run]\r\nepochs: 1\r\nbatch_size 2\r\nrng_seed = 3\r\nlog = café ; note\r\n",
        "b.cfg": "batch_size = 20\nrng_seed = 30\nnum_iterations = 40\nno_progress_bar",
        "given": "rng_seed = 300\nnum_iterations = 400",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode(encoding))
    defaults = [str(tmp_path / "absent"), str(tmp_path / "*.cfg")]
    parser = NgraphArgparser(default_config_files=defaults, default_overrides={"epochs": 9})

    args = parser.parse_args(["-t4000", "-c", str(tmp_path / "given")])

    assert (args.epochs, args.batch_size, args.rng_seed, args.num_iterations) == (1, 20, 300, 4000)
    assert (args.logfile, args.progress_bar) == ("café", False)


def test_keys_may_be_short_flags_or_dests_and_may_repeat(tmp_path):
    lines = ["z = 1", "z = 2", "logfile = x", "manifest = a", "manifest = ['b', c]", "verbose = 2"]
    (tmp_path / "run.cfg").write_text("\n".join(lines))

    args = NgraphArgparser(default_overrides={"config": str(tmp_path / "run.cfg")}).parse_args([])

    assert (args.batch_size, args.logfile, args.verbose) == (2, "x", 3)
    assert args.manifest == ["a", "b", "c"]
