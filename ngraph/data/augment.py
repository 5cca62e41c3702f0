"""Random changes to training images that leave their classes as they are."""

import numpy as np

from ngraph.util.dtypes import Array


def augmented(images: Array, draws: Array, flip: bool, crop: bool) -> Array:
    """`(N, H, W, C)` images, mirrored half the time, and moved by up to an eighth of each side.

    Each image has three `draws` from 0 to 1.
    """
    count, height, width, _ = images.shape
    if flip:
        images = np.where(draws[:, 0, None, None, None] < 0.5, images[:, :, ::-1], images)
    if crop:
        margins = [max(side // 8, 1) for side in (height, width)]
        padded = np.pad(images, [(0, 0), *((n, n) for n in margins), (0, 0)], "symmetric")
        windows = np.lib.stride_tricks.sliding_window_view(padded, (height, width), (1, 2))
        top, left = (draws[:, 1:] * (2 * np.array(margins) + 1)).astype(int).T
        images = np.moveaxis(windows[np.arange(count), top, left], 1, -1)
    return images
