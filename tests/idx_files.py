"""Small IDX files."""

import gzip
import struct

import numpy as np

LABELS = np.arange(11, dtype=np.uint8) % 3
IMAGES = np.random.default_rng(0).integers(0, 20, (11, 3, 4), np.uint8)
IMAGES[np.arange(11), LABELS] = 255


def encode(array):
    code = {"u1": 8, "i1": 9, "i2": 11, "i4": 12, "f4": 13, "f8": 14}[array.dtype.str[1:]]
    header = struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def write_folder(folder, zipped=False):
    for part, count in (("train", 11), ("t10k", 5)):
        for kind, array in (("images-idx3", IMAGES), ("labels-idx1", LABELS)):
            data = encode(array[:count])
            path = folder / f"{part}-{kind}-ubyte{'.gz' * zipped}"
            path.write_bytes(gzip.compress(data, mtime=0) if zipped else data)
    return folder
