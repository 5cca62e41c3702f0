"""Fine-tune timm's ResNet-18 on a folder of images that has one subfolder for each class.

In a clone of ngraph, first run `pip install . huggingface_hub safetensors pillow`. Then:

    python examples/fine_tune_resnet.py photos/
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file

import ngraph as ng
from ngraph import nn
from ngraph.nn import functional as F

REPOSITORY = "timm/resnet18.a1_in1k"
SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: ng.Op) -> ng.Op:
        y = F.relu(self.bn1(self.conv1(x)))
        return F.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class ResNet18(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        self.preprocessing, n = config["pretrained_cfg"], config["num_features"] // 8
        self.conv1 = nn.Conv2d(3, n, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(n)
        self.layer1 = nn.Sequential(Block(n, n), Block(n, n))
        self.layer2 = nn.Sequential(Block(n, 2 * n, stride=2), Block(2 * n, 2 * n))
        self.layer3 = nn.Sequential(Block(2 * n, 4 * n, stride=2), Block(4 * n, 4 * n))
        self.layer4 = nn.Sequential(Block(4 * n, 8 * n, stride=2), Block(8 * n, 8 * n))
        self.fc = nn.Linear(8 * n, config["num_classes"])

    def forward(self, pixels: ng.Op) -> ng.Op:
        """Logits for bytes of the shape `(batch, height, width, 3)`."""
        mean, std = (np.float32(self.preprocessing[name]) for name in ("mean", "std"))
        x = ((pixels.astype(np.float32) / 255 - mean) / std).transpose(0, 3, 1, 2)
        x = F.max_pool2d(F.relu(self.bn1(self.conv1(x))), 3, stride=2, padding=1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean(axis=(2, 3)))


def pretrained() -> ResNet18:
    model = ResNet18(json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_bytes()))
    model.load_state_dict(load_file(hf_hub_download(REPOSITORY, "model.safetensors")))
    return model


def read_image(path: Path, preprocessing: dict[str, Any]) -> np.ndarray:
    """The centre of an image, upright and on white, as a viewer shows it."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
    except (OSError, SyntaxError) as error:  # Pillow raises the second for a damaged PNG.
        raise SystemExit(f"cannot read {path}: {error}") from error
    if image.mode.startswith("I;16"):  # `convert` would clip these to white.
        image = Image.fromarray(np.uint8(np.asarray(image) >> 8))
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    size = preprocessing["input_size"][-1]
    image = ImageOps.cover(image.convert("RGB"), (int(size / preprocessing["crop_pct"]),) * 2)
    left, top = (round((length - size) / 2) for length in image.size)
    return np.asarray(image)[top : top + size, left : left + size]


def find_images(folder: Path) -> dict[str, list[Path]]:
    """The files of each class."""
    classes: dict[str, list[Path]] = {}
    for path in sorted(folder.rglob("*")):
        parts = path.relative_to(folder).parts
        if path.is_dir() or any(part.startswith(".") for part in parts):
            continue
        if len(parts) > 1 and path.suffix.lower() in SUFFIXES:
            classes.setdefault(parts[0], []).append(path)
        else:
            print(f"skipping {path}, which is not an image in a subfolder")
    counts = {name: len(paths) for name, paths in classes.items()}
    if len(counts) < 2 or min(counts.values()) < 2:
        raise SystemExit(f"{folder} needs 2 or more subfolders of 2 or more images, not {counts}")
    return classes


def fine_tune(model: ResNet18, folder: Path, epochs: int) -> tuple[list[float], float]:
    """Returns each epoch's loss, and the last accuracy on the fifth that is held out."""
    classes, training, held_out = find_images(folder), [], []
    for label, paths in enumerate(classes.values()):
        for n, path in enumerate(paths):
            (training if n % 5 else held_out).append((read_image(path, model.preprocessing), label))
    model.fc = nn.Linear(model.fc.in_features, len(classes))
    model.eval()  # Batch norm keeps ImageNet's statistics, as a few small batches give poor ones.
    optimizer = ng.optim.AdamW(1e-3)

    def loss(pixels: ng.Op, labels: ng.Op) -> ng.Op:
        return F.cross_entropy(model(pixels), labels)

    @ng.jit
    def train(*batch: ng.Op) -> ng.Op:
        gradients, value = ng.grad(loss, model.train_vars(), return_value=True)(*batch)
        optimizer.update(model.train_vars(), gradients)
        return value

    @ng.jit
    def correct(pixels: ng.Op, labels: ng.Op) -> ng.Op:
        return (model(pixels).argmax(axis=1) == labels).sum()

    batches, losses, accuracy = ng.data.Batches(training, 16), [], 0.0
    for epoch in range(1, epochs + 1):
        losses.append(float(np.mean([train(*batch) for batch in batches])))
        accuracy = sum(correct(*batch) for batch in ng.data.Batches(held_out, 16)) / len(held_out)
        print(f"epoch {epoch}: loss {losses[-1]:.3f}, held-out accuracy {accuracy:.1%}")
    return losses, accuracy


def main(arguments: list[str] | None = None) -> tuple[list[float], float]:
    parser = argparse.ArgumentParser(description="Fine-tune ResNet-18 on a folder of images.")
    parser.add_argument("folder", type=Path, help="has a subfolder of images for each class")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args(arguments)
    if not options.folder.is_dir():
        parser.error(f"{options.folder} is not a folder")
    return fine_tune(pretrained(), options.folder, options.epochs)


if __name__ == "__main__":
    main()
