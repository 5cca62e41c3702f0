"""Image files, decoded by Pillow in threads as they are needed."""

import hashlib
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ngraph.data.dataset import DataError, Lazy
from ngraph.data.limits import memory
from ngraph.data.progress import progress_bar
from ngraph.util.dtypes import Array
from ngraph.util.extras import install_hint
from ngraph.util.launch import fair_cores

try:
    from PIL import Image, UnidentifiedImageError
except ImportError:
    raise ImportError(f"image files need Pillow: {install_hint('images')}") from None

# Pillow has others, of which some start a program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_MOST_PIXELS = 2**27
# An image, its upright copy and its colours, at four bytes each.
_PIXEL_BYTES = 12
_CACHE_BYTES = 2**28
_BATCHES_AHEAD, _IMAGES_IN_A_TASK = 3, 16
_ORIENTATION = 0x0112
_TURNS = {2: "FLIP_LEFT_RIGHT", 3: "ROTATE_180", 4: "FLIP_TOP_BOTTOM", 5: "TRANSPOSE"}
_TURNS |= {6: "ROTATE_270", 7: "TRANSVERSE", 8: "ROTATE_90"}
_GREY_MODES = ("1", "L", "LA", "La", "I", "F")


def _threads() -> int:
    return min(fair_cores(), 8)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    Image.init()
    formats = [name for name in _FORMATS if name in Image.OPEN]
    # Given a name, Pillow maps the file to memory, and then scrambles a TIFF that is turned.
    with path.open("rb") as file, Image.open(file, formats=formats) as image:
        _require_at_most(_MOST_PIXELS, image)
        yield image


def _require_at_most(pixels: int, image: Image.Image) -> None:
    if image.width * image.height > pixels:
        raise Image.DecompressionBombError(
            f"{image.width:,} by {image.height:,} pixels are more than the limit of {pixels:,}"
        )


def _in_8_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip wider pixels to 255, which leaves most of them white."""
    if image.mode[0] not in "IF":
        return image
    pixels = np.asarray(image, np.float32)
    white = 65535 if image.mode[0] == "I" else 1 if pixels.max() <= 1 else 255
    if not (pixels.min() >= 0 and pixels.max() <= white):
        raise ValueError(f"its pixels are not from 0 to {white}")
    return Image.fromarray((pixels * (255 / white)).round().astype(np.uint8))


def _decoded(path: Path, width: int, height: int, mode: str) -> Array:
    with _opened(path) as opened:
        # JPEG decodes several times as fast at a half to an eighth of its size.
        opened.draft(None, (side := 2 * max(width, height), side))
        _require_at_most(memory() // (_PIXEL_BYTES * _threads()), opened)
        # `exif_transpose` would write the tags back, which fails if a camera got one wrong.
        opened.load()
        turn = _TURNS.get(opened.getexif().get(_ORIENTATION, 1))
        image = _in_8_bits(opened if turn is None else opened.transpose(Image.Transpose[turn]))
        if image.has_transparency_data:
            image = Image.alpha_composite(
                Image.new("RGBA", image.size, "white"), image.convert("RGBA")
            )
        resized = image.convert(mode).resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(resized).reshape(height, width, -1)


def _named(path: Path, work: Any, *arguments: Any) -> Any:
    """What `work` gives for this file, or an error that names it."""
    try:
        return work(path, *arguments)
    except Image.DecompressionBombError as error:
        raise DataError(f"{path}: image too large: {error}") from None
    except MemoryError:
        raise DataError(f"{path}: image too large: ran out of memory while decoding it") from None
    except UnidentifiedImageError:
        raise DataError(f"{path}: broken image: empty, or in no known format; remove it") from None
    # Pillow's decoders raise errors of many kinds for damaged data.
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{path}: broken image: {cause}; repair or remove it") from None


def _ignore_warnings() -> None:
    # They are about metadata, and about sizes that have a limit here. Threads share the filters.
    warnings.filterwarnings("ignore", module=r"PIL\.")


def survey(paths: Iterable[Path]) -> Iterator[tuple[tuple[int, int], bool]]:
    """Each image's upright size and whether it is grey, from its header alone."""

    def facts(path: Path) -> tuple[tuple[int, int], bool]:
        with _opened(path) as image:
            is_turned = image.format != "PNG" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
            size = image.size[::-1] if is_turned and image.format != "TIFF" else image.size
            return size, image.mode.partition(";")[0] in _GREY_MODES

    _ignore_warnings()
    return (_named(path, facts) for path in paths)


class ImageFiles(Lazy):
    """Files as an array `(N, H, W, C)` of bytes. As many stay decoded as a small cache holds."""

    def __init__(self, paths: Sequence[Path], shape: Sequence[int]) -> None:
        _ignore_warnings()
        self.paths, self.shape = paths, (len(paths), *shape)
        self._cache: dict[int, Array] = {}
        self._cached_count = min(_CACHE_BYTES, memory() // 16) // int(np.prod(shape))
        self._digest: bytes | None = None

    def _image(self, position: int) -> Array:
        if (pixels := self._cache.get(position)) is None:
            _, height, width, channels = self.shape
            mode = "L" if channels == 1 else "RGB"
            pixels = _named(self.paths[position], _decoded, width, height, mode)
            if position < self._cached_count:
                self._cache[position] = pixels
        return pixels

    def _images(self, positions: Array) -> list[Array]:
        return [self._image(position) for position in positions.tolist()]

    def gathered(self, batches: Iterable[Array]) -> Iterator[Array]:
        def finished(tasks: list[Future[list[Array]]]) -> Array:
            images = [image for task in tasks for image in task.result()]
            return np.array(images, np.uint8).reshape(-1, *self.shape[1:])

        pool, waiting = ThreadPoolExecutor(_threads()), deque[list[Future[list[Array]]]]()
        try:
            for positions in batches:
                starts = range(0, len(positions), _IMAGES_IN_A_TASK)
                parts = (positions[n : n + _IMAGES_IN_A_TASK] for n in starts)
                waiting.append([pool.submit(self._images, part) for part in parts])
                if len(waiting) > _BATCHES_AHEAD:
                    yield finished(waiting.popleft())
            while waiting:
                yield finished(waiting.popleft())
        finally:
            pool.shutdown(cancel_futures=True)

    def read_all(self, what: str) -> tuple[float, float]:
        """Decode every image, so that a broken one shows now. Gives their mean and deviation."""
        digest, counts = hashlib.sha256(), np.zeros(256, np.int64)
        positions = np.array_split(np.arange(len(self)), -(-len(self) // (2 * _IMAGES_IN_A_TASK)))
        with progress_bar(what, len(self), "image") as bar:
            for batch in self.gathered(positions):
                digest.update(batch.data)
                counts += np.bincount(batch.ravel(), minlength=256)
                bar.update(len(batch))
        self._digest, levels = digest.digest(), np.arange(256)
        mean = float(np.average(levels, weights=counts))
        return mean, float(np.average((levels - mean) ** 2, weights=counts) ** 0.5)

    def digest(self) -> bytes:
        assert self._digest is not None, "read_all comes first"
        return self._digest
