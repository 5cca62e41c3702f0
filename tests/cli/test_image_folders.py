"""Training on folders of images, and predicting from them."""

import csv
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from ngraph.data import images
from ngraph.data.augment import augmented
from ngraph.data.image_folders import load_image_folder
from ngraph.data.images import ImageFiles

# Dark above and light below.
PICTURE = np.repeat(np.uint8([50, 200]), 16 * 24).reshape(32, 24)
QUICK = "--image-size", 8, "--epochs", 10, "--checkpoint", "run.npz"


def write_folder(root, count=10):
    for n in range(count):
        for name, pixels in {"up": PICTURE, "=down": PICTURE[::-1]}.items():
            (folder := Path(root, name)).mkdir(parents=True, exist_ok=True)
            mode, suffix = [("RGB", "JPG"), ("L", "png"), ("P", "gif"), ("CMYK", "jpeg")][n % 4]
            Image.fromarray(pixels).resize((20 + n, 70 - n)).convert(mode).save(
                folder / f"{n}.{suffix}"
            )


def decoded(path, shape=(32, 24, 3)):
    [[pixels]] = ImageFiles([path], shape).gathered([np.arange(1)])
    return pixels


def turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PICTURE)).save(path, exif=exif)


SAVERS = {
    "turned.jpg": turned,
    "turned.png": turned,
    "turned.tiff": turned,
    "16 bits.png": Image.fromarray(PICTURE.astype(np.uint16) * 257).save,
    "floats.tiff": Image.fromarray(PICTURE / np.float32(255)).save,
    "cmyk.tiff": Image.fromarray(PICTURE).convert("CMYK").save,
    "palette.gif": Image.fromarray(PICTURE).convert("P").save,
    # Black, through which some of a white page shows.
    "alpha.png": Image.fromarray(np.dstack([0 * PICTURE, 255 - PICTURE])).save,
}


@pytest.mark.parametrize("name", SAVERS)
def test_an_image_is_what_a_viewer_shows(tmp_path, name):
    SAVERS[name](tmp_path / name)

    assert_allclose(decoded(tmp_path / name), np.dstack([PICTURE] * 3), atol=2)


@pytest.mark.parametrize("recipe", ["logreg", "convnet"])
def test_a_folder_trains_and_each_prediction_names_its_file(ngraph, recipe):
    write_folder("pictures")
    for clutter in (".DS_Store", "up/._0.JPG", "up/Thumbs.db", "up/notes.txt"):
        Path("pictures", clutter).write_text("x")

    assert (
        ngraph.train(recipe, "--data", "pictures", *QUICK, "--flip", "--crop")["test_accuracy"] == 1
    )
    assert "notes.txt: skipped" in ngraph.notes and "1 in all" in ngraph.notes

    _, *rows = csv.reader(ngraph("predict", "run.npz", "--data", "pictures").splitlines())
    assert len(rows) == 20 and rows[0][:2] == ["'=down/0.JPG", "'=down"]
    assert all(file.startswith(f"{found}/") for file, found, _ in rows)
    text = ngraph("predict", "run.npz", "--data", "pictures/up/1.png", "--inputs", "x.npy")
    assert text.startswith("file,prediction,probability\npictures/up/1.png,up,")
    assert np.load("x.npy").shape == (1, 8, 8, 3)


def test_a_folder_may_bring_its_split(tmp_path):
    write_folder(tmp_path / "unpacked/train", 6)
    write_folder(tmp_path / "unpacked/val", 4)

    found = load_image_folder(tmp_path, [6, 9], [])

    assert (len(found.data.train), len(found.data.test)) == (12, 8)
    assert (found.coding.classes, found.coding.shape) == (["=down", "up"], [9, 6, 3])


def test_train_may_be_a_class_and_small_grey_images_stay_so(tmp_path):
    for path in (tmp_path / name / f"{n}.png" for name in ("train", "bus") for n in range(5)):
        path.parent.mkdir(exist_ok=True)
        Image.fromarray(PICTURE).save(path)

    coding = load_image_folder(tmp_path, None, []).coding

    assert (coding.classes, coding.shape) == (["bus", "train"], [32, 24, 1])
    assert (coding.mean, coding.spread) == ([125], [75])


@pytest.mark.parametrize("length", [0, 20, 400])
def test_a_broken_image_is_named(ngraph, length):
    write_folder("pictures")
    (path := Path("pictures/up/4.JPG")).write_bytes(path.read_bytes()[:length])

    assert f"{Path('up/4.JPG')}: broken image" in ngraph.error("train", "mlp", "--data", "pictures")


def test_an_image_that_expands_past_the_limit_is_refused(ngraph):
    write_folder("pictures")
    Path("pictures/up/huge.pgm").write_bytes(b"P5 12000 12000 255\n")

    assert "huge.pgm: image too large" in ngraph.error("train", "mlp", "--data", "pictures")


def test_images_beyond_the_cache_give_the_same_run(ngraph, monkeypatch):
    write_folder("pictures")
    run = "mlp", "--data", "pictures", *QUICK, "--crop", "--batch-size", 3, "--overwrite"
    cached = ngraph.train(*run)["final_loss"]
    monkeypatch.setattr(images, "_CACHE_BYTES", 500)

    assert ngraph.train(*run)["final_loss"] == cached
    features = load_image_folder(Path("pictures"), [8, 8], []).data.train.features
    assert len(features._cache) == 500 // (8 * 8 * 3)


def test_resuming_needs_the_same_pixels_in_any_place(ngraph):
    write_folder("pictures")
    first = ngraph.train("logreg", "--data", "pictures", *QUICK)
    shutil.move("pictures", "moved")
    resume = "logreg", "--data", "moved", "--resume", "run.npz"

    assert ngraph.train(*resume)["final_loss"] == first["final_loss"]
    Image.fromarray(PICTURE // 2).save("moved/up/1.png")
    assert "other data" in ngraph.error("train", *resume)


def test_mistakes_with_folders_are_said(ngraph, monkeypatch):
    write_folder("pictures")
    Path("empty").mkdir()

    for flags, cause in [
        (("pictures/up",), "needs a folder of images for each class"),
        (("pictures/up/1.png",), "one image"),
        (("empty",), "neither images nor IDX files"),
        (("images.npz", "--image-size", 8), "--image-size does not apply"),
        (("table.csv", "--flip"), "need images"),
    ]:
        assert cause in ngraph.error("train", "mlp", "--data", *flags)
    monkeypatch.setitem(sys.modules, "PIL", None)
    for name in ("images", "image_folders"):
        monkeypatch.delitem(sys.modules, f"ngraph.data.{name}")
    assert ".[images]" in ngraph.error("train", "mlp", "--data", "pictures")


def test_flips_and_crops_move_pixels_as_drawn():
    image = np.arange(64).reshape(1, 8, 8, 1)

    def changed(*draws):
        return augmented(image, np.array([draws]), True, True)[0, :, :, 0]

    assert_array_equal(changed(0.9, 0.5, 0.5), image[0, :, :, 0])
    assert_array_equal(changed(0.1, 0.5, 0.5), image[0, :, ::-1, 0])
    assert_array_equal(changed(0.9, 0.9, 0.1)[:-1, 1:], image[0, 1:, :-1, 0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_pillows(tmp_path, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    pixels = np.random.default_rng(0).integers(256, size=(6, 6, 3), dtype=np.uint8)
    Image.fromarray(pixels).save(path := tmp_path / "a.png", exif=exif)

    with Image.open(path) as image:
        assert_array_equal(decoded(path, (6, 6, 3)), ImageOps.exif_transpose(image))


@pytest.mark.parametrize(
    ("folders", "classes", "note"),
    [
        (("bus", "train"), ["bus", "train"], ""),
        (("train", "train_extra", "test"), ["=down", "up"], "left out 'train_extra'"),
    ],
)
def test_no_folder_is_left_out_unsaid(tmp_path, folders, classes, note):
    for name in folders:
        write_folder(tmp_path / name, 3)

    assert load_image_folder(tmp_path, [4, 4], notes := []).coding.classes == classes
    assert note in "".join(notes)


def test_images_on_another_scale_get_a_note(ngraph):
    write_folder("pictures")
    ngraph.train("logreg", "--data", "pictures", *QUICK)
    Image.fromarray(PICTURE // 100).save("faint.png")

    ngraph("predict", "run.npz", "--data", "faint.png")

    assert "another scale" in ngraph.notes
