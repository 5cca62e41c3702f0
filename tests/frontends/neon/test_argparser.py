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
        ("\nbatch = 3", "line 2: there is no option 'batch'"),
        ("epochs", "line 1: expected `epochs = value`"),
        ("no_progress_bar = maybe", "true or false"),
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
