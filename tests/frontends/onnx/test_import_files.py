"""Files that are damaged, unsupported, or keep their data elsewhere."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from ngraph.frontends.onnx import load

WEIGHTS = np.float32([1, 2, 3])


def parsed(body, opset=18):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>'
    return onnx.parser.parse_model(f"{header} g (float[3] x) => (float[3] y) {body}")


def with_data_at(location, **more):
    model = parsed("{ y = Mul(x, w) }")
    tensor = model.graph.initializer.add(name="w", dims=[3], data_type=onnx.TensorProto.FLOAT)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, **more}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model


def written(model, path):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_external_data_is_found_beside_the_model(tmp_path):
    path = written(with_data_at("parts/w.bin", offset=4, length=12), tmp_path / "model.onnx")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "w.bin").write_bytes(b"skip" + WEIGHTS.tobytes() + b"rest")

    assert load(path)([2, 2, 2]).tolist() == [2, 4, 6]


def test_a_cache_may_link_the_model_and_its_data_into_one_folder(tmp_path):
    written(with_data_at("w.bin"), tmp_path / "blobs" / "1")
    WEIGHTS.tofile(tmp_path / "blobs" / "2")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot" / "model.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot" / "w.bin").symlink_to("../blobs/2")

    assert load(tmp_path / "snapshot" / "model.onnx")([1, 1, 1]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("location", ["../w.bin", "{}/w.bin", "link.bin", "up/w.bin"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    WEIGHTS.tofile(tmp_path / "w.bin")
    path = written(with_data_at(location.format(tmp_path)), tmp_path / "own" / "model.onnx")
    (path.parent / "link.bin").symlink_to(tmp_path / "w.bin")
    (path.parent / "up").symlink_to(tmp_path)

    with pytest.raises(ValueError, match=r"tensor 'w'.* is outside the model's folder"):
        load(path)


def test_missing_or_short_external_data_is_named(tmp_path, monkeypatch):
    path = written(with_data_at("w.bin"), tmp_path / "model.onnx")
    with pytest.raises(ValueError, match=r"'w\.bin' is missing"):
        load(path)
    WEIGHTS[:2].tofile(tmp_path / "w.bin")
    with pytest.raises(ValueError, match="cannot read the tensor 'w'"):
        load(path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match="load the model by its path"):
        load(with_data_at("w.bin"))


def test_every_truncation_is_refused(tmp_path):
    model = parsed("<float[3] w = {1, 2, 3}> { y = Mul(x, w) }")
    del model.opset_import[1]
    data, path = model.SerializeToString(), tmp_path / "model.onnx"
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ValueError, match=r"cannot load .*model\.onnx: .*cut short"):
            load(path)


def test_a_damaged_byte_gives_a_model_or_an_error_that_names_the_file(tmp_path):
    data = parsed("<float[3] w = {1, 2, 3}> { h = Mul(x, w) y = Elu<alpha=2.0>(h) }")
    data, path, refused = data.SerializeToString(), tmp_path / "model.onnx", 0
    for place in range(len(data)):
        for flip in (1, 8, 128):
            path.write_bytes(data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :])
            try:
                load(path)
            except (ValueError, NotImplementedError) as error:
                assert str(error).startswith(f"cannot load {path}: ")
                refused += 1
    assert refused > len(data)


def test_one_error_lists_all_that_is_unsupported():
    body = """<bool c = {1}> {
        [first] a = Det(x) b = Det(a) d = own.Magic(b) e = Cast<to=8>(d) f = Relu<tilt=1>(e)
        y = If(c) <then_branch = t () => (r) { r = Unique(f) },
                   else_branch = u () => (r) { r = Neg(f) }> }"""

    with pytest.raises(NotImplementedError) as caught:
        load(parsed(body))

    assert str(caught.value).splitlines()[1:] == [
        "  Det: the Det node 'first' and 1 more",
        "  Relu with the attribute tilt: the Relu node that gives 'f'",
        "  Unique: the Unique node that gives 'r'",
        "  own.Magic: the Magic node that gives 'd'",
        "  the type string: the Cast node that gives 'e'",
    ]


@pytest.mark.parametrize("opset", [6, 1000])
def test_an_unknown_version_of_an_operator_is_refused(opset):
    with pytest.raises(NotImplementedError, match=f"Add of opset {opset}"):
        load(parsed("{ y = Add(x, x) }", opset))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("{ y = Add(x, z) }", "nothing gives the value 'z'"),
        ("{ y = Add(x, z) z = Neg(y) }", "depends on itself"),
        ("{ y = Neg(x) y = Abs(x) }", "'y' is given twice"),
        ("{ y = Neg(x, x) }", "cannot have 2 inputs"),
        ('{ y = Add(x, "") }', "lacks the input B"),
        ("{ y = Concat(x) }", "lacks the attribute axis"),
        ('{ y = Elu<alpha="2">(x) }', "alpha has the wrong type"),
        ('{ y = own.F(x) } <domain: "own"> F (a) => (b) { b = own.F(a) }', "F calls itself"),
    ],
)
def test_a_malformed_graph_is_refused(body, message):
    with pytest.raises(ValueError, match=message):
        load(parsed(body))


def test_an_unknown_attribute_value_names_its_node():
    model = load(parsed('{ [act] y = Gelu<approximate="erfc">(x) }', 20))

    with pytest.raises(NotImplementedError, match="the Gelu node 'act': approximate is 'erfc'"):
        model([1, 2, 3])


def test_a_sparse_initializer_is_made_dense():
    model, tensor = parsed("{ y = Mul(x, w) }"), onnx.numpy_helper.from_array
    sparse = onnx.helper.make_sparse_tensor(tensor(WEIGHTS[1:], "w"), tensor(np.array([0, 2])), [3])
    model.graph.sparse_initializer.append(sparse)

    assert load(model)([1, 1, 1]).tolist() == [2, 0, 3]


def test_onnx_is_needed_only_by_the_front_end():
    program = "import sys; sys.modules['onnx'] = None; import ngraph, ngraph.frontends.onnx"

    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert "pip install '.[onnx]' in a clone" in result.stderr.splitlines()[-1]
