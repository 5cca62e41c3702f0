import json
import os
import struct
import sys

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import ngraph as ng
import ngraph.transformers as ngt
from ngraph.checkpoint import CheckpointError, SaverFile


class Linear(ng.Module):
    def __init__(self, start, dtype="float32"):
        self.weight = ng.variable(initial_value=np.arange(6).reshape(2, 3) + start, dtype=dtype)
        self.bias = ng.variable(initial_value=np.full(2, start), dtype=dtype)


class Net(ng.Module):
    def __init__(self, start, dtype="float32"):
        self.layers = [Linear(start, dtype)]


def values(module):
    return {path: x.value.tolist() for path, x in module.vars().items()}


@pytest.fixture
def path(tmp_path):
    with ngt.allocate_transformer("numpy").as_default():
        yield tmp_path / "model.safetensors"


def write_raw(path, **tensors):
    """A file from the format's description: each tensor is a dtype, a shape and bytes."""
    header, data = {}, b""
    for key, (dtype, shape, own) in tensors.items():
        header[key] = {"dtype": dtype, "shape": shape, "data_offsets": [len(data), len(data + own)]}
        data += own
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_a_module_has_the_keys_of_pytorch_and_true_bfloat16(path):
    ng.save(path, Net(1, "bfloat16"))

    stored = dict(safetensors.deserialize(path.read_bytes()))
    assert set(stored) == {"layers.0.weight", "layers.0.bias"}
    assert stored["layers.0.bias"] == {"dtype": "BF16", "shape": [2], "data": b"\x80\x3f" * 2}
    ng.load(path, other := Net(5, "bfloat16"))
    assert values(other) == values(Net(1))


def test_another_librarys_file_is_cast_and_unwanted_dtypes_are_passed_over(path):
    weight, bias = np.arange(6, dtype="<f2").tobytes(), b"\x80\x3f\x20\xc0"
    tensors = {"layers.0.weight": ("F16", [2, 3], weight), "layers.0.bias": ("BF16", [2], bias)}
    write_raw(path, **tensors, tiny=("F8_E4M3", [1], b"\0"))

    assert ng.load(path, net := Net(9), strict=False) is None
    assert values(net) == {"layers/0/weight": [[0, 1, 2], [3, 4, 5]], "layers/0/bias": [1, -2.5]}
    with pytest.raises(CheckpointError, match="'tiny' has the dtype F8_E4M3"):
        ng.load(path, {"tiny": np.zeros(1)}, strict=False)


def test_arrays_keep_their_values_whatever_their_memory_order(path):
    table = np.arange(6).reshape(2, 3)
    arrays = {name: table.astype(name) for name in ("bool", "uint16", "float16", "bfloat16")}
    arrays |= {"a/b": table.T, "é.x": table[:, ::-2], "none": table[:0], "one": np.float32(3)}
    ng.save(path, {**arrays, "big": table.astype(">i4")})

    for found in (ng.load(path), SaverFile(path).read_values(), safetensors.numpy.load_file(path)):
        assert_array_equal(found.pop("big"), table)
        assert found.keys() == arrays.keys()
        for key, array in arrays.items():
            assert_array_equal(found[key], array, strict=True)


def test_a_tree_of_arrays_is_filled_in_place_or_not_at_all(path):
    ng.save(path, {"a": [np.ones(2)], "net": Net(1), "z": np.ones(3)}, extra={"epoch": 3})
    tree = {"a": [np.zeros(2)], "net": Net(5), "z": np.zeros(4)}

    with pytest.raises(CheckpointError, match=r"'z' has shape \(3,\), not \(4,\)"):
        ng.load(path, tree)
    with pytest.raises(ValueError, match="cannot be written"):
        ng.load(path, tree | {"z": np.broadcast_to(0.0, 3)})
    assert not tree["a"][0].any() and values(tree["net"]) == values(Net(5))
    assert ng.load(path, tree | {"z": np.zeros(3)}) == {"epoch": 3}
    assert tree["a"][0].all() and values(tree["net"]) == values(Net(1))


def test_an_optimizer_resumes_and_named_axes_go_by_name(path):
    w, opt = ng.variable({"A": 2, "B": 2}), ng.optim.SGD(1.0, momentum=0.5)
    opt.update({"w": w}, {"w": np.array([[1.0, 2], [3, 4]])})
    ng.save(path, {"w": w, "opt": opt})
    turned, fresh = ng.variable({"B": 2, "A": 2}), ng.optim.SGD(1.0, momentum=0.5)

    ng.load(path, {"w": turned, "opt": fresh})
    fresh.update({"w": turned}, {"w": np.zeros((2, 2))})

    assert turned.value.tolist() == [[-1.5, -4.5], [-3, -6]]


def test_a_saver_takes_the_ending_and_still_reads_what_it_once_wrote_for_it(path):
    w, saver, t = ng.variable((), initial_value=3), ng.Saver(), ng.default_transformer()
    saver.save(path, transformer=t, computation=ng.computation(w))
    assert safetensors.numpy.load_file(path) == {w.name: 3}
    w.value = 0
    saver.restore(t, ng.computation(w), path)
    assert w.value == 3

    path.unlink()
    np.savez(f"{path}.npz", **{w.name: 7})
    saver.restore(t, ng.computation(w), path)
    assert w.value == 7


@pytest.mark.parametrize("names", [("a.npz", "b.safetensors"), ("a.safetensors", "b.bin")])
def test_a_file_is_known_by_its_contents(path, names):
    ng.save(path.parent / names[0], Net(1))
    ng.load((path.parent / names[0]).rename(path.parent / names[1]), net := Net(5))
    assert values(net) == values(Net(1))


def test_no_truncation_or_flipped_bit_loads_wrong_values(path, monkeypatch):
    monkeypatch.setattr("ngraph.checkpoint.random_state.current", lambda: None)
    ng.save(path, Net(1), extra=1234)
    whole, net, before, saved = path.read_bytes(), Net(5), values(Net(5)), values(Net(1))
    flipped = [whole[:n] + bytes([x ^ 1]) + whole[n + 1 :] for n, x in enumerate(whole)]
    loaded = 0
    for data in [*(whole[:n] for n in range(0, len(whole), 7)), whole + b"\0", *flipped]:
        path.write_bytes(data)
        try:
            extra = ng.load(path, net)
        except CheckpointError as error:
            assert str(path) in str(error) and values(net) == before
        else:
            assert (extra, values(net)) == (1234, saved)
            net, loaded = Net(5), loaded + 1
    # Only the note for other readers is of no account.
    assert loaded == len("format" + "pt")


def test_missing_and_unused_keys_are_named(path):
    safetensors.numpy.save_file({"layers.0.weight": np.ones((2, 3)), "head": np.ones(1)}, path)
    with pytest.raises(CheckpointError, match=r"missing 'layers.0.bias'.*unused 'head'"):
        ng.load(path, net := Net(5))
    assert values(net) == values(Net(5))


@pytest.mark.parametrize(
    ("tree", "cause"),
    [
        ({"a": {"b": np.ones(1)}, "a.b": np.zeros(1)}, "both have the key 'a.b'"),
        ({"__metadata__": np.ones(1)}, "cannot be a key"),
        ({"\udc80": np.ones(1)}, "cannot be a key"),
        ({"z": np.ones(1, complex)}, "real numbers"),
        ({"t": type("Foreign", (), {"__array__": None})()}, "'t' cannot become a NumPy array"),
        ({"name": "text"}, "'name' is a str"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_writing(path, tree, cause):
    with pytest.raises(ValueError, match=cause):
        ng.save(path, tree)
    assert not list(path.parent.iterdir())


def test_a_full_disk_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    ng.save(path, {"w": np.ones(1)})
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*model\.safetensors"):
        ng.save(path, {"w": np.zeros(1)})
    assert list(path.parent.iterdir()) == [path] and ng.load(path) == {"w": 1}


def test_without_the_library_the_error_names_the_extra(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors.numpy", None)
    with pytest.raises(ImportError, match=r"pip install '\.\[onnx\]' in a clone"):
        ng.save(path, Net(1))
