"""examples/fine_tune_resnet.py, on tiny random weights and on the published ones."""

from pathlib import Path

import matplotlib.cbook
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageDraw

import ngraph as ng
from examples import fine_tune_resnet as example

PREPROCESSING = {"input_size": [3, 16, 16], "crop_pct": 1, "mean": [0.5] * 3, "std": [0.25] * 3}
GREYS = np.arange(256, dtype=np.uint8).reshape(16, 16)
PIXELS = np.dstack([GREYS] * 3)


def write_images(folder, classes, count, draw):
    rng = np.random.default_rng(0)
    for name in classes:
        (folder / name).mkdir()
        for n in range(count):
            draw(name, rng).save(folder / name / f"{n}.png")


def tinted(colour, rng):
    noise = Image.fromarray(rng.integers(0, 256, (20, 24, 3), np.uint8))
    return Image.blend(noise, Image.new("RGB", noise.size, colour), 0.8)


def outlined(shape, rng):
    """Only the shape tells the class: colours, place, size and angle are random."""
    ground, ink = (tuple(rng.integers(low, low + 110, 3).tolist()) for low in (145, 0))
    image, (x, y, radius) = Image.new("RGB", (200, 160), ground), rng.integers(55, 75, 3).tolist()
    sides = {"triangle": 3, "square": 4, "circle": 60}[shape]
    ImageDraw.Draw(image).regular_polygon((x + 35, y + 15, radius), sides, rng.uniform(0, 360), ink)
    return image


def test_a_tiny_model_learns_a_folder(publish, tmp_path):
    config = {"num_features": 32, "num_classes": 10, "pretrained_cfg": PREPROCESSING}
    publish(example, config, example.ResNet18(config).state_dict())
    write_images(tmp_path, ["blue", "red"], 10, tinted)

    losses, accuracy = example.main([str(tmp_path), "--epochs", "40"])

    assert losses[-1] < losses[0] / 2 and accuracy == 1


def test_files_that_show_the_same_picture_give_the_same_pixels(tmp_path):
    image, turned = Image.fromarray(GREYS), Image.Exif()
    turned[ExifTags.Base.Orientation] = 6  # A viewer turns it clockwise.
    for mode in ("L", "LA", "P", "RGB", "RGBA"):
        image.convert(mode).save(tmp_path / f"{mode}.png")
    image.convert("CMYK").save(tmp_path / "print.tif")
    image.rotate(90).save(tmp_path / "turned.png", exif=turned)
    Image.fromarray(GREYS.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(np.dstack([0 * PIXELS, 255 - GREYS])).save(tmp_path / "transparent.png")

    for path in tmp_path.iterdir():
        assert_array_equal(example.read_image(path, PREPROCESSING), PIXELS, path.name, strict=True)


def test_stray_files_are_passed_over_and_visible_ones_are_named(tmp_path, capsys):
    classes = {"cat": ["cat/1.JPG", "cat/old/2.png"], "dog": ["dog/1.jpeg", "dog/2.webp"]}
    hidden = [".DS_Store", "cat/.DS_Store", "cat/._1.JPG", ".ipynb_checkpoints/1.png"]
    visible = ["cover.png", "dog/3.heic", "dog/Thumbs.db"]
    for name in [*classes["cat"], *classes["dog"], *hidden, *visible]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    found = example.find_images(tmp_path)

    assert found == {label: [tmp_path / x for x in names] for label, names in classes.items()}
    lines = capsys.readouterr().out.splitlines()
    assert all(str(tmp_path / name) in line for name, line in zip(visible, lines, strict=True))


@pytest.mark.parametrize("kept", [0, 20, 100])
def test_a_broken_image_is_named(tmp_path, kept):
    tinted("red", np.random.default_rng(0)).save(path := tmp_path / "cut.png")
    path.write_bytes(path.read_bytes()[:kept])

    with pytest.raises(SystemExit, match=r"cannot read .*cut\.png"):
        example.read_image(path, PREPROCESSING)


@pytest.mark.parametrize(("classes", "count"), [([], 0), (["red"], 3), (["blue", "red"], 1)])
def test_too_few_images_are_refused(tmp_path, classes, count):
    write_images(tmp_path, classes, count, tinted)

    with pytest.raises(SystemExit, match="needs 2 or more subfolders of 2 or more images"):
        example.find_images(tmp_path)


@pytest.mark.slow
def test_the_logits_of_a_photo_are_those_of_timm():
    model = example.pretrained().eval()
    photo = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)

    logits = ng.jit(model)(example.read_image(photo, model.preprocessing)[None])

    with np.load(Path(__file__).with_name("recorded.npz")) as recorded:
        assert_allclose(logits[0], recorded["resnet_logits"], atol=1e-4)


@pytest.mark.slow
def test_the_published_model_learns_shapes(tmp_path):
    write_images(tmp_path, ["circle", "square", "triangle"], 20, outlined)

    losses, accuracy = example.main([str(tmp_path)])

    assert losses[-1] < losses[0] / 4 and accuracy > 0.9
