"""Decoding PNG, TIFF, JPEG and BMP files to one number per pixel, whatever their mode."""

import io
import itertools
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError

from spr_runtime.array_types import Float32s
from spr_runtime.errors import SectionError
from spr_runtime.section.section import MAX_PIXELS, check_image_size
from spr_runtime.section_io.label_image import FileScale
from spr_runtime.section_io.scale import read_tiff_scale

Colours = Float32s
"""Red, green and blue along the last axis. A grey level or an id is repeated in all three channels."""
Codes = NDArray[Any]
"""Raw pixel values: grey levels, palette indices, or RGB(A) packed into 32 bits."""
ColourLookup = Callable[[Codes], Colours]
"""Maps codes, shape (n,), to colours, shape (n, 3)."""

FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)  # EXIF orientations that swap width and height
SAMPLE_COUNT = 60_000
MIN_LAYER_FRACTION = 0.05  # of the samples that are not fully transparent
TRANSPARENT_COLOUR_CANDIDATES = np.array(list(itertools.product((0, 128, 255), repeat=3)), np.float32)

_pixel_limit_lock = threading.Lock()


class DecodedImage(NamedTuple):
    image: Image.Image
    scale: FileScale | None
    is_lossy: bool


@dataclass(frozen=True)
class Raster:
    codes: Codes
    """Shape (height, width). Pixels with the same code have the same colour."""
    get_colours: ColourLookup
    get_id_colours: ColourLookup
    """The colours that class ids would have, if the image stores ids."""
    transparent_colour: Colours | None = None
    """The colour that `get_colours` returns for transparent pixels."""


def decode_image(content: bytes) -> DecodedImage:
    """Return the first page with its EXIF orientation applied and, for a TIFF, the scale in its tags."""
    try:
        with _set_pillow_pixel_limit(None):
            image = Image.open(io.BytesIO(content), formats=FORMATS)
        check_image_size(*image.size)
        scale = read_tiff_scale(image.tag_v2) if isinstance(image, TiffImagePlugin.TiffImageFile) else None
        if scale and image.getexif().get(ExifTags.Base.Orientation) in TRANSPOSED_ORIENTATIONS:
            scale = scale._replace(width_mm=scale.height_mm, height_mm=scale.width_mm)
        is_lossy = image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))
        with _set_pillow_pixel_limit(MAX_PIXELS):
            image.load()
        ImageOps.exif_transpose(image, in_place=True)
    except SectionError:
        raise
    except UnidentifiedImageError as error:
        text = "it is not a PNG, TIFF, JPEG or BMP image, nor a LabelMe .json file"
        raise SectionError(text, "unknown_section_format") from error
    except (OSError, SyntaxError, ValueError, TypeError, EOFError, Image.DecompressionBombError) as error:
        raise SectionError(f"the image is damaged: {error}", "corrupt_image", detail=str(error)) from error
    return DecodedImage(image, scale, is_lossy)


def build_raster(image: Image.Image) -> Raster:
    if image.mode.startswith(("I", "F")):
        return Raster(np.asarray(image), _expand_grey_levels, _expand_grey_levels)
    id_lookup = _build_palette_lookup(image) if image.mode == "P" else _expand_grey_levels
    if image.has_transparency_data:
        return _build_transparent_raster(_pack_channels(image, "RGBA", "RGBA"), id_lookup)
    if image.mode in ("L", "P"):
        return Raster(np.asarray(image), id_lookup, id_lookup)
    return Raster(_pack_channels(image, "RGB", "RGBX"), _unpack_channels, id_lookup)


def sample_grid(codes: Codes, row_offset: int = 0, column_offset: int = 0) -> Codes:
    """Return about SAMPLE_COUNT codes at most, on a regular grid shifted by the offsets in pixels. Shape (n,)."""
    height, width = codes.shape
    step = math.ceil(math.sqrt(height * width / SAMPLE_COUNT))
    rows = (np.arange(0, height, step) + row_offset).clip(0, height - 1)
    columns = (np.arange(0, width, step) + column_offset).clip(0, width - 1)
    return np.ravel(codes[rows[:, None], columns])


def compute_colour_distances(values: Colours, colours: Colours) -> Float32s:
    """Return the Euclidean distances from `values`, shape (n, 3), to `colours`, shape (k, 3). Shape (n, k)."""
    squares = sum((values[:, channel, None] - colours[:, channel]) ** 2 for channel in range(3))
    return np.sqrt(squares, dtype=np.float32)


@contextmanager
def _set_pillow_pixel_limit(max_pixels: int | None) -> Iterator[None]:
    """Override Pillow's limit, which is lower than MAX_PIXELS. It is process-wide, hence the lock."""
    with _pixel_limit_lock:
        previous = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = max_pixels
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = previous


def _expand_grey_levels(codes: Codes) -> Colours:
    levels = np.nan_to_num(codes.astype(np.float32), nan=-1).clip(-1e12, 1e12)
    return np.repeat(levels[:, None], 3, axis=1)


def _build_palette_lookup(image: Image.Image) -> ColourLookup:
    palette = np.zeros((256, 3), np.float32)
    levels = image.getpalette() or []
    palette.flat[: len(levels)] = levels
    return lambda ids: palette.take(ids, axis=0, mode="clip")


def _pack_channels(image: Image.Image, mode: str, raw_mode: str) -> Codes:
    """Return uint32 codes, shape (height, width), with red in the lowest byte and any alpha in the highest."""
    converted = image if image.mode == mode else image.convert(mode)
    return np.frombuffer(converted.tobytes("raw", raw_mode), "<u4").reshape(image.height, image.width)


def _unpack_channels(codes: Codes) -> Colours:
    return np.ascontiguousarray(codes).view(np.uint8).reshape(-1, 4)[:, :3].astype(np.float32)


def _build_transparent_raster(codes: Codes, id_lookup: ColourLookup) -> Raster:
    """Map pixels with at most half the alpha of the faintest layer to a colour that the image does not use."""
    samples = sample_grid(codes)
    alphas, counts = np.unique(samples[samples >> 24 > 0] >> 24, return_counts=True)
    layer_alphas = alphas[counts >= MIN_LAYER_FRACTION * counts.sum()]
    alpha_threshold = int(layer_alphas.min(initial=255)) // 2
    visible = _unpack_channels(np.unique(samples[samples >> 24 > alpha_threshold]))
    distances = compute_colour_distances(visible, TRANSPARENT_COLOUR_CANDIDATES).min(axis=0, initial=np.inf)
    transparent_colour = TRANSPARENT_COLOUR_CANDIDATES[distances.argmax()]

    def get_colours(pixel_codes: Codes) -> Colours:
        colours = _unpack_channels(pixel_codes)
        colours[pixel_codes >> 24 <= alpha_threshold] = transparent_colour
        return colours

    return Raster(codes, get_colours, id_lookup, transparent_colour)
