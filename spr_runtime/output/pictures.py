"""Writing of image files: label images for programs, and dimensioned drawings for people.

Pillow and the drawing modules are imported on demand, so that a prediction without a picture starts quickly.
"""

from typing import TYPE_CHECKING

from spr_runtime.section.measurement import Measurement
from spr_runtime.section.section import Section
from spr_runtime.storage import StrPath, require_suffix, write_atomically

if TYPE_CHECKING:
    from spr_runtime.output.drawing.scene import Scene
    from spr_runtime.selection.window import Window

SUFFIXES = (".png", ".svg")


def save_mask(section: Section, path: StrPath) -> None:
    """Write the section's labels as a PNG that stores its scale and origin, so that `read_section` needs no options."""
    from PIL import Image

    from spr_runtime.output.drawing.png import encode_png
    from spr_runtime.section.mask_format import COLOURS, METADATA_KEY, MaskMetadata

    require_suffix(path, [".png"])
    model_basis = section.model_basis
    if section.logits is not None:  # the network's pixels are too coarse to read back with the same measures
        section = Section.from_sides(section.sides, origin="predicted")
    image = Image.fromarray(section.mask)
    image.putpalette([channel for colour in COLOURS for channel in colour])
    metadata = MaskMetadata(pixel_mm=section.pixel_mm, origin=section.origin, model_basis=model_basis, size=image.size)
    write_atomically(path, encode_png(image.convert("RGB"), {METADATA_KEY: metadata.model_dump_json()}))


def save_picture(section: Section, measurement: Measurement, path: StrPath, title: str = "") -> None:
    """Write a drawing of the upright section with each measure's end points and value, a scale bar and its basis."""
    from spr_runtime.output.drawing.figures import build_picture_scene

    save_scene(build_picture_scene(section, measurement, title), path)


def save_window(window: "Window", path: StrPath) -> None:
    """Write a drawing of a process window and of the causes that limit it."""
    from spr_runtime.output.drawing.window import build_window_scene

    save_scene(build_window_scene(window), path)


def save_scene(scene: "Scene", path: StrPath) -> None:
    """Write `scene` as PNG or SVG, according to the suffix of `path`."""
    if require_suffix(path, SUFFIXES) == ".png":
        from spr_runtime.output.drawing.png import render_png

        write_atomically(path, render_png(scene))
    else:
        from spr_runtime.output.drawing.svg import render_svg

        write_atomically(path, render_svg(scene))
