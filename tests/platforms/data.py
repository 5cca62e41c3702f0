"""Small data for every recipe, with names that systems encode and sort differently."""

import numpy as np
from PIL import Image

CLASSES = "猫", "Żubr"
TABLE = "--data", "table.csv", "--target", "kind", "--batch-size", "16"
_IMAGES = "--data", "images", "--width", "4", "--depth", "1", "--batch-size", "8"
_TEXT = "--data", "text.txt", "--width", "16", "--depth", "1", "--context", "6"
SMALL = {
    "logreg": TABLE,
    "mlp": (*TABLE, "--width", "8", "--dropout", "0.3"),
    "convnet": _IMAGES,
    "resnet": _IMAGES,
    "char-lstm": (*_TEXT, "--batch-size", "20"),
    "gpt": (*_TEXT, "--batch-size", "20"),
}


def write_data(folder):
    rows = [f"{n},{n + 100 * (n % 2)},{CLASSES[n % 2]}" for n in range(50)]
    (folder / "table.csv").write_text("\n".join(["n,größe,kind", *rows]), "utf-8")
    (folder / "text.txt").write_text("猫\n🙂\n" * 100, "utf-8")
    rng = np.random.default_rng(0)
    for n in range(26):
        path = folder / "images" / ("ant", "Żubr", "Bee")[n % 3] / f"{'aB_é'[n % 4]}{n}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 80, (8, 8, 3), np.uint8) + 80 * (n % 3)).save(path)
    return folder
