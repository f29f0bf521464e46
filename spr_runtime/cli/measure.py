"""`spr measure`."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from spr_runtime.cli import batch, common
from spr_runtime.cli.advice import format_reason
from spr_runtime.cli.printing import print_line
from spr_runtime.errors import InputError, SectionError
from spr_runtime.output.formatting import ORIGIN_CAPTIONS
from spr_runtime.output.joint_text import format_value_lines
from spr_runtime.output.measurements import (
    SIDE_INDICES,
    Record,
    build_measurement_record,
    build_measurement_table,
    get_sizes_by_part,
)
from spr_runtime.output.pictures import save_picture
from spr_runtime.quantities import MEASURES
from spr_runtime.section.section import measure as measure_section
from spr_runtime.section_io.files import escape_file_name, list_related_files, list_sections
from spr_runtime.section_io.reader import read_section
from spr_runtime.storage import create_directory
from spr_runtime.tables.writer import write_table

SCALE_SOURCES = {"option": "from --pixel-mm", "head_diameter": "from the head diameter", "file": "from the file"}

PixelSize = Annotated[float | None, typer.Option(metavar="MM", help="The scale, in mm per pixel.")]
HeadDiameter = Annotated[float | None, typer.Option(metavar="MM", help="Derive the scale from this head diameter.")]
RivetLength = Annotated[
    float | None, typer.Option(metavar="MM", help="The rivet's length before setting, to detect a crushed rivet.")
]
Classes = Annotated[
    Path | None, typer.Option(metavar="labelmap.txt", help="A label map that names the colours or ids.")
]
OverlayPath = Annotated[
    Path | None,
    typer.Option(metavar="F.png", help="Draw the measures. For a directory: the output directory for the drawings."),
]


@dataclass(frozen=True)
class _MeasureOptions:
    """The options that apply to every file."""

    pixel_mm: float | None
    head_diameter_mm: float | None
    label_map: Path | None
    rivet_length_mm: float | None


def measure(
    source: Annotated[Path, typer.Argument(help="A label image, a LabelMe file, or a directory of them.")],
    pixel_mm: PixelSize = None,
    head_diameter: HeadDiameter = None,
    classes: Classes = None,
    rivet_length: RivetLength = None,
    picture: OverlayPath = None,
    out: common.TableFile = None,
    as_json: common.AsJson = False,
) -> None:
    """Measure a labelled section, or each one in a directory."""
    options = _MeasureOptions(pixel_mm, head_diameter, classes, rivet_length)
    is_directory = source.is_dir()
    paths = list_sections(source) if is_directory else [source]
    inputs = [classes] if classes else []
    if out or picture:
        inputs += [file for path in paths for file in list_related_files(path)]
    if is_directory:
        batch.check_outputs({"--out": out}, inputs)
        overlay_paths = _build_overlay_paths(source, paths, picture, inputs) if picture else {}
        records = _measure_directory(source, paths, options, overlay_paths)
    else:
        batch.check_outputs({"--out": out, "--picture": picture}, inputs)
        records = [_measure_file(source, escape_file_name(source.name), options, picture)]

    if out:
        write_table(out, build_measurement_table(records))
    if as_json:
        print_line(json.dumps({"sections": records} if is_directory else records[0]))
    elif not is_directory:
        print_line(_format_record(records[0]))
    elif not out:
        batch.print_table(build_measurement_table(records))
    # An invalid option gives every file the same error, which is reported once.
    errors = dict.fromkeys(record["error"] for record in records if record["error"])
    batch.exit_on_errors(list(errors))


def _build_overlay_paths(
    directory: Path, paths: Sequence[Path], picture: Path, inputs: Sequence[Path]
) -> dict[Path, Path]:
    """Return the overlay path for each section. It includes the section's suffix, as a.png and a.tif may coexist."""
    output_directory = picture.with_suffix("") if picture.suffix.lower() == ".png" else picture
    if output_directory.resolve() in {directory.resolve(), *(path.parent.resolve() for path in paths)}:
        text = f"--picture {picture} would write the drawings among the sections; give another directory"
        raise InputError(text, "output_directory_has_inputs", path=str(picture))
    if output_directory.is_file():
        text = f"--picture needs a directory for the drawings, but {output_directory} is a file"
        raise InputError(text, "output_not_a_directory", path=str(output_directory))
    overlay_paths = {path: output_directory / f"{path.relative_to(directory)}.overlay.png" for path in paths}
    # Only an existing overlay can be an input. The lookup by inode avoids comparing all pairs.
    inputs_by_inode = {file.stat().st_ino: file for file in inputs if file.exists()}
    for overlay_path in filter(Path.exists, overlay_paths.values()):
        batch.check_outputs({"--picture": overlay_path}, [inputs_by_inode.get(overlay_path.stat().st_ino)])
    return overlay_paths


def _measure_file(path: Path, name: str, options: _MeasureOptions, overlay_path: Path | None) -> Record:
    section = read_section(path, options.pixel_mm, options.head_diameter_mm, options.label_map)
    measurement = measure_section(section, options.rivet_length_mm)
    if overlay_path:
        create_directory(overlay_path.parent)
        save_picture(section, measurement, overlay_path, name)
    return {"file": name, **build_measurement_record(section, measurement), "error": None}


def _measure_directory(
    directory: Path, paths: Sequence[Path], options: _MeasureOptions, overlay_paths: dict[Path, Path]
) -> list[Record]:
    records = []
    with batch.show_progress("Measuring", len(paths)) as advance:
        for path in paths:
            name = escape_file_name(path.relative_to(directory).as_posix())
            try:
                records.append(_measure_file(path, name, options, overlay_paths.get(path)))
            except SectionError as error:
                records.append({"file": name, "error": format_reason(error.reason)})
            advance()
    return records


def _format_record(record: Record) -> str:
    side_values = {
        name: "  ".join(_format_side_value(record, side, name) for side in SIDE_INDICES) for name in MEASURES
    }
    measures = format_value_lines(record["geometry"], record["defects"], side_values)
    scale = f"The scale is {record['pixel_mm']:.5g} mm per pixel, {SCALE_SOURCES[record['scale_source']]}."
    return "\n".join([record["file"], measures, scale, _format_sizes(record), ORIGIN_CAPTIONS[record["origin"]]])


def _format_side_value(record: Record, side: str, name: str) -> str:
    value = record["sides"][side]["geometry"][name]
    return f"{side} {MEASURES[name].format_value(value):>6}"


def _format_sizes(record: Record) -> str:
    sizes = get_sizes_by_part(record)
    head_mm = sizes.pop("head_diameter")
    sheets = [f"{position} {'not visible' if mm is None else f'{mm:.2f} mm'}" for position, mm in sizes.items()]
    return f"At this scale the head diameter is {head_mm:.2f} mm. Sheet thicknesses: {', '.join(sheets)}."
