"""Import of labelled sections and their table of joints as a corpus, to train or to tune a model on."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import filterfalse
from pathlib import Path, PureWindowsPath

import numpy as np
import shapely

from spr_runtime import InputError, Joint, OutOfRangeError, Predictor, Section, measure
from spr_runtime.errors import Reason
from spr_runtime.lab import section_files
from spr_runtime.lab.columns import is_excluded
from spr_runtime.lab.results import LabResultReader, ResultMap
from spr_runtime.lab.section_files import align_at_head
from spr_runtime.model.noises import NOISES
from spr_runtime.recipe.profiles import Points, build_rivet_outline
from spr_runtime.section.curves import find_sorted_crossings
from spr_runtime.section.outlines import Side
from spr_runtime.tables.joints import JointRow
from spr_train.corpus.examples import IMPORTED, Example, Run
from spr_train.corpus.outlines import CLIP_BOUND_MM, TRIM_RADIUS_MM, trim_side
from spr_train.corpus.parts import SUFFIX, write_part
from spr_train.corpus.splitting import split_sections
from spr_train.corpus.store import IMPORTED_PART, lock_for_writing, read_runs

COLUMNS = section_files.SECTION_COLUMNS
MAX_RELATIVE_MISMATCH = 0.2
MAX_SHEET_COUNT = 3  # the networks have no class for a fourth
# At the reference shank.
EDGE_MARGIN_MM = 0.3  # the border of a tilted image cuts the sheets obliquely
MIN_VISIBLE_RADIUS_MM = 5.5


def _extend_ring(ring: Points, radius_mm: float, end_mm: float) -> list[Points]:
    """Extend a sheet's ring horizontally from `radius_mm` to `end_mm`, so that a model cannot learn image borders."""
    if ring[:, 0].max() <= radius_mm:
        return [ring]
    inside = shapely.clip_by_rect(
        shapely.make_valid(shapely.Polygon(ring)), -CLIP_BOUND_MM, -CLIP_BOUND_MM, radius_mm, CLIP_BOUND_MM
    )
    r, z = shapely.get_coordinates(inside).T
    edge_z = z[r > radius_mm - 1e-9]
    extended = shapely.union(inside, shapely.box(radius_mm - 1e-6, edge_z.min(), end_mm, edge_z.max()))
    pieces = shapely.get_parts(shapely.orient_polygons(extended))
    return [shapely.get_coordinates(piece.exterior)[:-1] for piece in pieces if piece.area]


def _predict_side(joint: Joint, predictor: Predictor, requires_domain: bool) -> Side | None:
    """Return the predicted side of `joint`, or without `requires_domain` None if it is outside the model's ranges."""
    try:
        return predictor.predict(joint).section.sides[0]
    except OutOfRangeError:
        if requires_domain or len(joint.sheets) > MAX_SHEET_COUNT:
            raise
        return None


def _align_by_recipe(side: Side, joint: Joint) -> Side:
    """Return `side` with the top of its head at the stack's height plus the head height."""
    head_top_mm = max(ring[:, 1].max() for ring in side.rivet)
    translation = np.array([0, joint.stack_mm + (joint.head_height_mm or 0) - head_top_mm])
    return side.map_rings(lambda ring: [ring + translation])


def _align_side(side: Side, predicted: Side | None, joint: Joint) -> Side:
    """Return `side` extended, with z = 0 at the die's face, and trimmed to the models' grid."""
    scale = joint.rivet.scale
    visible_mm = min(max(ring[:, 0].max() for ring in rings) for rings in side.sheets)
    required_mm = scale * (MIN_VISIBLE_RADIUS_MM + EDGE_MARGIN_MM)
    if visible_mm < required_mm:
        raise InputError(
            f"the image shows the sheets to {visible_mm:.2f} mm from the axis; expected at least {required_mm:.2g} mm",
            "section_too_narrow",
            visible_mm=float(visible_mm),
            required_mm=required_mm,
        )
    end_mm = scale * TRIM_RADIUS_MM
    level_from_mm = min(visible_mm, end_mm) - scale * EDGE_MARGIN_MM
    extended = side.map_rings(lambda ring: _extend_ring(ring, level_from_mm, end_mm))
    return trim_side(align_at_head(predicted, extended) if predicted else _align_by_recipe(extended, joint), scale)


def _validate_against_recipe(side: Side, joint: Joint) -> None:
    """Detect a wrong scale or a wrong image from the head's radius and the thickness of the undeformed sheets."""
    head_radius_mm = max(ring[:, 0].max() for ring in side.rivet)
    sizes: dict[str, tuple[float, float]] = {
        "head's radius": (head_radius_mm, build_rivet_outline(joint.rivet)[:, 0].max())
    }
    for (position, sheet), rings in zip(joint.sheets_by_position.items(), side.sheets, strict=True):
        heights = find_sorted_crossings(rings, joint.rivet.scale * (TRIM_RADIUS_MM - 0.1))
        sizes[f"{position} sheet"] = (np.ptp(heights) if heights else 0, sheet.thickness_mm)
    for name, (actual_mm, expected_mm) in sizes.items():
        if abs(actual_mm / expected_mm - 1) > MAX_RELATIVE_MISMATCH:
            raise InputError(
                f"the section's {name} is {actual_mm:.2f} mm, not {expected_mm:g}: check the row and the scale",
                "section_size_mismatch",
                name=name,
                actual_mm=float(actual_mm),
                expected_mm=float(expected_mm),
            )


def _build_run(
    row: JointRow, joint: Joint, section: Section, failures: Sequence[str], predict_side: Callable[[Joint], Side | None]
) -> Run:
    for side in section.sides:
        if len(side.sheets) != len(joint.sheets):
            raise InputError(
                f"the section has {len(side.sheets)} sheets, but its row has {len(joint.sheets)}",
                "section_sheet_count_mismatch",
                actual=len(side.sheets),
                expected=len(joint.sheets),
            )
    if section.origin in ("predicted", "inferred"):
        raise InputError("the section is a prediction, which cannot be used as training data", "predicted_section")
    measured = measure(section, joint.rivet.length_mm)
    if failures and not measured.defects:
        raise InputError(
            f"the table says that this joint failed ({', '.join(failures)}), but its section shows no defect, so it "
            "would be learnt as sound. Calibrate the tuned model to keep that failure",
            "failure_not_visible",
            failures=list(failures),
        )
    head_height_mm = measured.geometry.head_height_mm
    if head_height_mm is None:
        raise InputError(
            "the head height cannot be measured: the top sheet is not visible beside the head",
            "head_height_not_measurable",
        )
    # Training needs a head height. A failed joint keeps the default head height of its recipe.
    if joint.force_kn is not None or ("head_height_mm" in row.defaults and not measured.defects):
        joint = joint.with_head_height(round(head_height_mm, 3))
    predicted = predict_side(joint)
    sides = [_align_side(side, predicted, joint) for side in section.sides]
    zero_noise = np.zeros(len(NOISES))
    examples = tuple(Example(joint, side, zero_noise, zero_noise) for side in sides)
    for example, side in zip(examples, sides, strict=True):
        _validate_against_recipe(side, joint)
        example.facts  # noqa: B018 (measures the side here, so that an error names its row)
    name = PureWindowsPath(row.text("file")).as_posix()
    return Run(name, " on ".join(map(str, joint.sheets)), "train", section.basis, IMPORTED, examples)


def import_sections(
    rows: Sequence[JointRow],
    directory: Path,
    predictor: Predictor,
    pixel_mm: float | None = None,
    head_diameter_mm: float | None = None,
    classes: Path | None = None,
    results: ResultMap | None = None,
    hold_out: Sequence[str] = (),
) -> tuple[list[Run], list[Reason]]:
    """Write the sections of `rows` as a corpus in `directory`. Return its runs, and an error for each invalid row.

    `results` maps the lab's result values to "OK" or "NOK". `hold_out` names the materials of the test, as for
    `split_sections`. Such a corpus is for training from scratch, so its joints may exceed the ranges of `predictor`.
    """
    if any(path.name != IMPORTED_PART for path in directory.glob(f"*{SUFFIX}")):
        raise InputError(
            f"{directory} already holds a simulated corpus; choose another directory",
            "simulated_corpus_exists",
            directory=str(directory),
        )
    header = rows[0].header
    files = section_files.SectionFileReader(
        header, section_files.SectionReadOptions(pixel_mm, head_diameter_mm, classes)
    )
    findings = LabResultReader(header, results)
    predict_side = partial(_predict_side, predictor=predictor, requires_domain=not hold_out)
    row_errors = []
    valid_runs = []
    for row in filterfalse(is_excluded, rows):
        try:
            with row.locate_errors():
                joint, section = files.read_row(row)
                findings.require_result(row)
                valid_runs.append(_build_run(row, joint, section, findings.read_failures(row), predict_side))
        except InputError as error:
            row_errors.append(error.reason)
    try:
        runs = split_sections(valid_runs, hold_out)
    except InputError as error:
        text = "; ".join(map(str, [error.reason, *row_errors[:1]]))
        raise InputError(text, error.reason.code, **error.reason.values) from error
    if dropped_names := {run.name for run in read_runs(directory)} - {run.name for run in runs}:
        raise InputError(
            f"{directory} holds {min(dropped_names)}, which this import would drop; choose another directory",
            "import_drops_runs",
            directory=str(directory),
            run_name=min(dropped_names),
        )
    with lock_for_writing(directory):
        write_part(directory / IMPORTED_PART, runs)
    return runs, row_errors
