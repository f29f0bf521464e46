"""The content of a labelled file before the joint is located in it, and the meaning of label names.

A *class* is one colour, id or label of a file. A *part* is a value of `Section.mask`: background, rivet or a sheet.
"""

import re
from typing import NamedTuple

from spr_runtime.section.outlines import BACKGROUND, BOTTOM, MIDDLE, RIVET, TOP, Mask
from spr_runtime.section.section import ModelBasis, Origin

IGNORED_LABEL = 255
"""The `part` of a class that is not part of the section: a frame, a scale bar, an edge line or an ignore label."""
MAX_CLASSES = 100

PART_SYNONYMS = {
    RIVET: ("rivet", "spr", "fastener"),
    TOP: ("top", "upper", "punchside"),
    BOTTOM: ("bottom", "lower", "dieside"),
    MIDDLE: ("middle", "mid", "intermediate", "centre", "center"),
}
# These words take precedence over the rest of a name: "rivet cavity" is background.
OVERRIDING_WORDS = {
    IGNORED_LABEL: {"ignore", "ignored", "unlabeled", "unlabelled", "scale", "scalebar"},
    BACKGROUND: {"background", "bg", "void", "cavity", "gap", "air", "crack", "pore", "adhesive", "glue", "resin"},
}
STOP_WORDS = re.compile(r"sheet|plate|layer|left|right|slug")


class LabelClass(NamedTuple):
    """One colour, id or label of a file."""

    description: str
    """For messages, such as "the colour 255,0,0" or "the label 'rivet'"."""
    part: int | None = None
    """The part that its label declares. If None, the layout alone determines the part."""
    is_named: bool = False
    """Whether the user named it. A thin line of a named class is not removed as noise."""


class FileScale(NamedTuple):
    """The pixel size that a file specifies."""

    width_mm: float
    height_mm: float
    rejection_reason: str | None = None
    """Why the size cannot be trusted, if other metadata of the file contradict it."""


class LabelImage(NamedTuple):
    """An image of indices into `classes`, shape (height, width), with the file's metadata."""

    indices: Mask
    classes: tuple[LabelClass, ...]
    scale: FileScale | None = None
    origin: Origin = "measured"
    model_basis: ModelBasis = "simulation"

    def find_classes(self, part: int) -> set[int]:
        """Return the indices of the classes whose labels declare `part`."""
        return {index for index, label_class in enumerate(self.classes) if label_class.part == part}


def parse_part_name(name: str) -> int | None:
    """Return the part that the label `name` denotes, or None. Case, punctuation and numbering are ignored."""
    words = re.findall(r"[^\W\d_]+", name.casefold())
    letters = "".join(words)
    for part, overriding_words in OVERRIDING_WORDS.items():
        if overriding_words.intersection([*words, letters]):
            return part
    stem = STOP_WORDS.sub("", letters)
    return next((part for part, synonyms in PART_SYNONYMS.items() if stem in synonyms), None)


def create_named_class(name: str) -> LabelClass:
    part = parse_part_name(name)
    if part is None:
        return LabelClass(f"the unknown label {name!r}", is_named=True)
    return LabelClass(f"the label {name!r}", part, is_named=part != IGNORED_LABEL)
