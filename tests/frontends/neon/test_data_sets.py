import gzip
import hashlib
import io
import os
import pickle
import socket
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ngraph.frontends.neon import data
from ngraph.util.persist import get_data_cache_or_nothing, valid_path_append

IMAGES = np.arange(3 * 784).reshape(3, 28, 28).astype(np.uint8)
MNIST = gzip.compress(pickle.dumps([(IMAGES, np.arange(3)), (IMAGES[:1], [7])], 2), mtime=0)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if (body := self.server.files.get(self.path[1:])) is None:
            return self.send_error(404)
        self.send_response(200)
        if self.server.gives_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body[: self.server.cut])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A local server, which every data set is pointed at."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cut, server.gives_length = {}, [], None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "*")
        for name in set(data.__all__) - {"Shakespeare"}:
            monkeypatch.setattr(getattr(data, name), "url", server.url)
        thread = threading.Thread(target=server.serve_forever, args=[0.005])
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def tar(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(content, str):
                info.type, info.linkname, content = tarfile.SYMTYPE, content, b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return packed.getvalue()


def batch(n, key="labels"):
    pixels = (np.arange(3072) // 1024 + n).astype(np.uint8)
    return pickle.dumps({b"data": pixels[None], "fine_labels": [99], key: [n]}, n % 4 + 2)


CIFAR10 = {f"cifar-10-batches-py/data_batch_{n}": batch(n) for n in (3, 1, 2, 5, 4)}
CIFAR10["cifar-10-batches-py/test_batch"] = batch(9)


def test_a_file_is_fetched_once(server, tmp_path):
    server.files["mnist.pkl.gz"] = MNIST

    for _ in range(2):
        train, valid = data.MNIST(tmp_path / "new").load_data()

    assert server.requests == ["/mnist.pkl.gz"] and os.listdir(tmp_path / "new") == ["mnist.pkl.gz"]
    assert_array_equal(train["image"]["data"], IMAGES)
    assert train["image"]["axes"] == ("N", "H", "W") and valid["label"]["data"].tolist() == [7]


@pytest.mark.parametrize(
    ("faults", "cause"),
    [
        ({"cut": 100}, "cut off after 100 of"),
        ({"cut": 100, "gives_length": False}, "gzip checksum"),
        ({"files": {"mnist.pkl.gz": MNIST[:-8] + bytes(8)}}, "gzip checksum"),
        ({"files": {"mnist.pkl.gz": b""}}, "empty"),
        ({"files": {}}, "404"),
    ],
)
def test_a_failed_download_leaves_nothing_and_the_next_one_works(server, tmp_path, faults, cause):
    good = {"files": {"mnist.pkl.gz": MNIST}, "cut": None, "gives_length": True}
    vars(server).update(good | faults)

    with pytest.raises(OSError, match=rf"{cause}.*put the file at .*mnist\.pkl\.gz"):
        data.MNIST(tmp_path).load_data()

    assert not os.listdir(tmp_path)
    vars(server).update(good)
    assert data.MNIST(tmp_path).load_data()[0]["label"]["data"].tolist() == [0, 1, 2]


def test_without_a_network_the_error_says_where_to_put_the_file(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(OSError, match=rf"cannot fetch {url}/a.txt.*put the file at .*a\.txt"):
            data.Shakespeare(tmp_path, url, "a.txt")
    assert not os.listdir(tmp_path)


def test_a_download_that_cannot_be_verified_draws_a_warning(server, tmp_path):
    server.files["a.txt"], server.gives_length = b"text", False

    with pytest.warns(UserWarning, match="no length"):
        data.Shakespeare(tmp_path, server.url, "a.txt")


def test_a_download_must_have_its_checksum(server, tmp_path):
    cifar = data.CIFAR10(tmp_path)
    served = server.files[cifar.filename] = tar(CIFAR10)

    with pytest.raises(OSError, match="MD5 checksum"):
        cifar.load_data()
    assert not os.listdir(tmp_path)

    cifar.md5 = hashlib.md5(served).hexdigest()
    train, valid = cifar.load_data()
    assert train["label"]["data"].tolist() == [1, 2, 3, 4, 5]
    assert valid["image"]["data"][0, :, 31, 0].tolist() == [9, 10, 11]
    assert valid["image"]["axes"] == ("N", "C", "H", "W")


def test_files_that_the_user_put_there_are_used_as_they_are(server, tmp_path):
    parts = {"train": batch(4, "coarse_labels"), "test": batch(5, "coarse_labels")}
    packed = tar({f"cifar-100-python/{name}": x for name, x in parts.items()})
    (tmp_path / "cifar-100-python.tar.gz").write_bytes(packed)
    (tmp_path / "cifar-10-batches-py").mkdir()
    for name, content in CIFAR10.items():
        (tmp_path / name).write_bytes(content)

    sets = [*data.CIFAR100(tmp_path).load_data(), data.CIFAR10(tmp_path).load_data()[1]]

    assert [x["label"]["data"].tolist() for x in sets] == [[4], [5], [9]] and not server.requests


def test_a_pickle_cannot_run_code(tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "imdb.pkl").write_bytes(pickle.dumps(Marker()))

    with pytest.raises(ValueError, match=r"imdb\.pkl.*mkdir, which is forbidden"):
        data.IMDB(tmp_path).load_data()
    assert os.listdir(tmp_path) == ["imdb.pkl"]


@pytest.mark.parametrize(
    "content", [b"", MNIST[:200], b"<html>", gzip.compress(pickle.dumps(3), mtime=0)]
)
def test_a_damaged_file_is_named_and_kept(tmp_path, content):
    (tmp_path / "mnist.pkl.gz").write_bytes(content)

    with pytest.raises(ValueError, match=r"cannot read .*mnist\.pkl\.gz"):
        data.MNIST(tmp_path).load_data()
    assert (tmp_path / "mnist.pkl.gz").read_bytes() == content


@pytest.mark.parametrize("member", ["../../out", "{}/out", "a/../../../out", "link"])
def test_an_archive_cannot_reach_outside_its_folder(server, tmp_path, member):
    content = str(tmp_path) if member == "link" else b"x"
    server.files["dev-clean.tar.gz"] = tar({member.format(tmp_path): content, "link/out": b"x"})

    with pytest.raises(ValueError, match="unsafe"):
        data.Librispeech(path=tmp_path / "data").load_data()
    assert {x.name for x in tmp_path.rglob("*")} == {"data", "dev-clean.tar.gz"}


def test_librispeech_lists_recordings_with_their_transcripts(server, tmp_path):
    files = {
        "1-2-0.flac": b"a",
        "1-2.trans.txt": b"1-2-0 HI THERE\n1-2-1 BYE\n",
        "1-2-1.flac": b"b",
    }
    server.files["mini.tar.gz"] = tar({f"LibriSpeech/mini/1/2/{k}": x for k, x in files.items()})

    manifest = data.Librispeech(path=tmp_path, version="mini").load_data()

    header, *rows = (line.split("\t") for line in Path(manifest).read_text().splitlines())
    assert header == ["@FILE", "FILE"]
    assert [[Path(x).read_text() for x in row] for row in rows] == [["a", "HI THERE"], ["b", "BYE"]]
    assert data.Librispeech(manifest, tmp_path / "empty").load_data() == manifest


def test_ptb_by_character_and_by_word(tmp_path):
    for split, text in {"train": " b ab\n", "test": "ab b", "valid": "b"}.items():
        (tmp_path / f"ptb.{split}.txt").write_text(text)
    letters, words = data.PTB(tmp_path), data.PTB(tmp_path, use_words=True, shift_target=False)

    test = letters.load_data()["test"]

    assert letters.vocab == ["\n", " ", "a", "b"] and letters.index_to_token[2] == "a"
    assert test["inp_txt"].tolist() == [2, 3, 1, 3] and test["tgt_txt"].tolist() == [3, 1, 3, 2]
    assert test["tgt_txt"].dtype == np.uint32
    assert words.load_data()["train"]["tgt_txt"].tolist() == [1, 0]
    assert words.token_to_index == {"ab": 0, "b": 1}


def test_imdb_shifts_pads_and_cuts_on_the_left(tmp_path):
    reviews = [[1], [0, 6, 7], [1, 2, 3, 4, 5], [], [2]]
    (tmp_path / "imdb.pkl").write_bytes(pickle.dumps((reviews, [0, 1, 2, 3, 4])))
    rows = np.array([[-1, -1, 1, 4], [1, 3, 9, 2], [5, 6, 7, 8], [-1, -1, -1, 1], [-1, -1, 1, 5]])
    imdb = data.IMDB(tmp_path, 10, 4, pad_idx=-1, shuffle=False)

    sets, shuffled = imdb.load_data(), data.IMDB(tmp_path, 10, 4, -1).load_data(0)["train"]

    assert_array_equal(sets["train"]["review"]["data"], rows[:4])
    assert sets["valid"]["label"]["data"].tolist() == [4] and imdb.nclass == 5
    assert_array_equal(shuffled["review"]["data"], rows[shuffled["label"]["data"]])


def test_shakespeare_counts_from_one_with_zero_unknown(server, tmp_path):
    server.files["shakespeare_input.txt"] = "baébaz".encode()

    text = data.Shakespeare(tmp_path, server.url + "/", train_split=0.5)

    assert text.train.tolist() == [2, 1, 3] and text.test.tolist() == [2, 1, 0]
    assert text.vocab == ["a", "b", "é"] and text.digitize("é?").tolist() == [3, 0]
    assert [text.index_to_token[n] for n in text.test] == ["b", "a", "\ufffd"]


def test_folders_are_made(tmp_path, monkeypatch):
    folder = str(tmp_path / "a" / "b")
    assert valid_path_append(folder, "x") == f"{folder}/x" and os.path.isdir(folder)
    assert valid_path_append(folder, "", "y") == [f"{folder}/", f"{folder}/y"]

    monkeypatch.delenv("NGRAPH_DATA_CACHE_DIR", raising=False)
    assert get_data_cache_or_nothing("c") == ""
    monkeypatch.setenv("NGRAPH_DATA_CACHE_DIR", folder)
    assert get_data_cache_or_nothing("c") == f"{folder}/c" and os.path.isdir(f"{folder}/c")
