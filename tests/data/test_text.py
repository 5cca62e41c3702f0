import math

import numpy as np
import pytest

from ngraph.data import DataError
from ngraph.data.text import Text, load_text, trigram_loss

LINES = "The café is open.\nIt sells crème brûlée.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_text_is_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (path := tmp_path / "a.txt").write_bytes(LINES.replace("\n", line_end).encode(encoding))
    text = load_text(path, None, [])
    assert "".join(text.vocabulary[n] for n in text.ids) == LINES


def test_a_short_text_is_refused(tmp_path):
    (path := tmp_path / "a.txt").write_text("abc")
    with pytest.raises(DataError, match="too short"):
        load_text(path, None, [])


def chance(seen, last, size):
    return math.exp(-trigram_loss(Text(np.array([*seen, last]), list("abcd")[:size])))


def test_the_trigram_model_follows_kneser_ney():
    # ababababa has aba 4 times and bab 3 times. Every discount is 1, so the lower orders give 1/2.
    assert chance([0, 1] * 4 + [0], 1, 2) == pytest.approx((3 - 1 + 1 / 2) / 3)


@pytest.mark.parametrize("seed", range(5))
def test_the_trigram_model_sums_to_one_and_allows_unseen_characters(seed):
    seen = np.random.default_rng(seed).integers(0, 3, 18)
    chances = [chance(seen, last, 4) for last in range(4)]
    assert sum(chances) == pytest.approx(1)
    assert min(chances) > 0
