"""Reading the labelled sections that a table of joints refers to, and aligning them with a prediction."""

import os
from dataclasses import dataclass

import numpy as np

from spr_runtime.errors import InputError
from spr_runtime.lab.columns import EXCLUDED_COLUMN, FILE_COLUMN, SAMPLE_COLUMN, STRENGTH_TEST_COLUMNS, require_joint
from spr_runtime.output.measurements import SIZE_COLUMNS
from spr_runtime.quantities import PEAK_FORCE
from spr_runtime.recipe.joint import Joint
from spr_runtime.section.outlines import Side
from spr_runtime.section.section import Section
from spr_runtime.section_io.reader import read_section
from spr_runtime.section_io.scale import ScaleOptions
from spr_runtime.storage import StrPath
from spr_runtime.tables.columns import Column
from spr_runtime.tables.joints import JointRow
from spr_runtime.tables.table import Header

SECTION_COLUMNS: tuple[Column | str, ...] = (
    FILE_COLUMN,
    Column("pixel_mm", ("pixel size", "mm per pixel")),
    PEAK_FORCE,
    *STRENGTH_TEST_COLUMNS,
    EXCLUDED_COLUMN,
    SAMPLE_COLUMN,
    *SIZE_COLUMNS.values(),
)
"""The columns that an inspection reads besides the recipe. The size columns let it read its own output again."""


@dataclass(frozen=True)
class SectionReadOptions:
    """The options of `read_section`. A row's `pixel_mm` overrides either scale."""

    pixel_mm: float | None = None
    head_diameter_mm: float | None = None
    classes: StrPath | None = None

    def __post_init__(self) -> None:
        ScaleOptions(self.pixel_mm, self.head_diameter_mm)  # validates both


class SectionFileReader:
    """Reads the section of each row that was read with SECTION_COLUMNS. A file may belong to only one row."""

    def __init__(self, header: Header, options: SectionReadOptions) -> None:
        if "file" not in header.column_indices:
            text = f"{header.source} needs a column `file` with the name of each joint's labelled section"
            raise InputError(text, "missing_file_column", source=header.source)
        self._options = options
        self._line_by_path: dict[str, int] = {}

    def read_row(self, row: JointRow) -> tuple[Joint, Section]:
        joint = require_joint(row)
        path = row.get_path("file")
        if path is None:
            raise InputError("the row names no file", "missing_section_file")
        first_line = self._line_by_path.setdefault(os.path.normcase(os.path.abspath(path)), row.line)  # noqa: PTH100
        if first_line != row.line:
            name = row.text("file")
            text = f"{name} is the section of line {first_line} too"
            raise InputError(text, "duplicate_section_file", file=name, first_line=first_line)
        options = self._options
        if (row_pixel_mm := row.number("pixel_mm")) is not None:
            options = SectionReadOptions(row_pixel_mm, None, options.classes)
        return joint, read_section(path, options.pixel_mm, options.head_diameter_mm, options.classes)


def align_at_head(predicted: Side, side: Side) -> Side:
    """Return `side`, translated vertically so that the top of its head is level with that of `predicted`.

    The head is the reference because a cut section does not show where the die's face was.
    """
    translation = np.array([0, _find_head_top_mm(predicted) - _find_head_top_mm(side)])
    return side.map_rings(lambda ring: [ring + translation])


def _find_head_top_mm(side: Side) -> float:
    return max(float(ring[:, 1].max()) for ring in side.rivet)
