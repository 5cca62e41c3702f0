import json

import numpy as np
import pytest

from ngraph.cli.main import main


class Command:
    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *arguments):
        status = main(list(map(str, arguments)))
        out, self.notes = self.capsys.readouterr()
        assert status == 0, self.notes
        return out

    def train(self, *arguments):
        return json.loads(self("train", *arguments, "--json"))

    def error(self, *arguments):
        assert main(list(map(str, arguments))) == 1
        out, err = self.capsys.readouterr()
        assert not out
        [line] = err.splitlines()
        return line


@pytest.fixture
def ngraph(capsys, tmp_path, monkeypatch):
    """The command, in a folder with a table, a text and some images."""
    monkeypatch.chdir(tmp_path)
    rows = [
        f"{n},{'ab'[n % 2]},{3 * n + 100 * (n % 2)},{('even', 'odd')[n % 2]}" for n in range(50)
    ]
    (tmp_path / "table.csv").write_text("\n".join(["n,letter,price,kind", *rows]))
    (tmp_path / "text.txt").write_text("abcb" * 100)
    labels = np.arange(43) % 2
    images = np.random.default_rng(0).normal(size=(43, 5, 6, 3)) + 3 * labels[:, None, None, None]
    np.savez("images.npz", x=images, y=labels)
    return Command(capsys)
