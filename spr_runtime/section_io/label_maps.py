"""Label maps: the files in which CVAT, LabelMe and Roboflow list the names of an image's colours or ids."""

import re
from pathlib import Path
from typing import NamedTuple

from spr_runtime.errors import SectionError
from spr_runtime.section.mask_format import Colour
from spr_runtime.section.outlines import BACKGROUND
from spr_runtime.section_io.label_image import IGNORED_LABEL, MAX_CLASSES, parse_part_name
from spr_runtime.text import decode_text

CVAT_MAP = "labelmap.txt"
LABELME_MAP = "label_names.txt"
ROBOFLOW_MAP = "_classes.csv"
CVAT_MASK_DIRECTORY = "SegmentationClass"

COLOUR_LINE = re.compile(r"([^:]+):\s*(\d{1,3})\s*,\s*(\d{1,3})\s*,\s*(\d{1,3})\s*(?::.*)?")
ID_LINE = re.compile(r"(\d{1,5})\s*[,;]\s*(.+)")
NAME_LINE = re.compile(r"[^:=,;]+")
HEADER_LINE = re.compile(r"[^\d:,;]+[,;][^\d:,;]+")


class Label(NamedTuple):
    """One line of a label map."""

    name: str
    id: int
    colour: Colour | None = None


def decode_label_file(content: bytes) -> str:
    """Return the text of a label map or a LabelMe file. Binary content gives "", which its parser rejects."""
    result = decode_text(content)
    return result.text if result else ""


def find_label_map(image_path: Path) -> Path | None:
    """Return the label map in the image's directory, or at the root of the CVAT export that contains the image."""
    parents = image_path.absolute().parents
    candidates = [parents[0] / name for name in (CVAT_MAP, LABELME_MAP, ROBOFLOW_MAP)]
    candidates += [directory.parent / CVAT_MAP for directory in parents if directory.name == CVAT_MASK_DIRECTORY]
    return next((path for path in candidates if path.is_file()), None)


def read_label_map(path: Path) -> tuple[Label, ...]:
    try:
        return parse_label_map(path.read_bytes())
    except OSError as error:
        text = f"cannot read the label map {path}: {error.strerror}"
        raise SectionError(text, "label_map_unreadable", label_map=str(path), detail=error.strerror) from error
    except SectionError as error:
        raise error.with_context(f"the label map {path}", label_map=str(path)) from error


def parse_label_map(content: bytes) -> tuple[Label, ...]:
    """Parse lines of the form `name:red,green,blue::`, `id, name` or `name`. Labels without an id count up from 0.

    They count from 1 if none of them is the background.
    """
    explicit: list[Label] = []
    sequential: list[Label] = []
    for line_number, line in enumerate(map(str.strip, decode_label_file(content).splitlines()), 1):
        if not line or line.startswith("#") or (line_number == 1 and HEADER_LINE.fullmatch(line)):
            continue
        if (match := COLOUR_LINE.fullmatch(line)) and max(map(int, match.groups()[1:])) < 256:
            colour = (int(match[2]), int(match[3]), int(match[4]))
            sequential.append(Label(match[1].strip(), len(sequential), colour))
        elif match := ID_LINE.fullmatch(line):
            explicit.append(Label(match[2], int(match[1])))
        elif not NAME_LINE.fullmatch(line):
            text = f"line {line_number} is not of the form 'name:red,green,blue::' or 'id, name'"
            raise SectionError(text, "invalid_label_map_line", label_map_line=line_number)
        elif sequential or parse_part_name(line) != IGNORED_LABEL:  # LabelMe's first line, __ignore__, has the id -1
            sequential.append(Label(line, len(sequential)))
    if sequential and all(parse_part_name(label.name) != BACKGROUND for label in sequential):
        sequential = [label._replace(id=label.id + 1) for label in sequential]
    labels = (*explicit, *sequential)
    if not 0 < len(labels) <= MAX_CLASSES:
        text = f"it has {len(labels)} labels; expected 1 to {MAX_CLASSES}"
        raise SectionError(text, "invalid_label_count", label_count=len(labels), max_labels=MAX_CLASSES)
    return labels
