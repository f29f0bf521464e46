"""Finding the section files in a directory, and the label maps and photographs that belong to them."""

import os
import re
from functools import lru_cache
from pathlib import Path, PureWindowsPath

from pydantic import BaseModel, Field, ValidationError

from spr_runtime.errors import SectionError
from spr_runtime.section_io.label_maps import CVAT_MASK_DIRECTORY, LABELME_MAP, decode_label_file, find_label_map
from spr_runtime.storage import StrPath

SECTION_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".json")
ROBOFLOW_MASK_SUFFIX = "_mask.png"
LABELME_MASK = "label.png"
LABELME_PHOTOGRAPHS = ("img.png", "label_viz.png")


class _LabelMeImageReference(BaseModel):
    image_path: str = Field(alias="imagePath")


def list_sections(directory: StrPath) -> list[Path]:
    """Return the section files in `directory`, sorted by name, without the photographs that they annotate.

    For a CVAT export, return its class masks. Other subdirectories are not searched.
    """
    root = Path(directory)
    mask_directory = root if root.name == CVAT_MASK_DIRECTORY else root / CVAT_MASK_DIRECTORY
    try:
        entries = sorted(mask_directory.rglob("*") if mask_directory.is_dir() else root.iterdir())
    except OSError as error:
        text = f"cannot read the directory {root}: {error.strerror}"
        raise SectionError(text, "section_directory_unreadable", directory=str(root), detail=error.strerror) from error
    files = [path for path in entries if _is_section_candidate(path)]
    photographs = {str(photograph).casefold() for path in files for photograph in _list_photographs(path)}
    sections = [path for path in files if str(path).casefold() not in photographs]
    if not sections:
        text = f"the directory {root} has no label images or LabelMe files"
        raise SectionError(text, "no_section_files", directory=str(root))
    return sections


def list_related_files(section_path: Path) -> list[Path]:
    """Return a section's file, label map and photographs, as far as they exist. No output may overwrite them."""
    label_map = find_label_map(section_path)
    paths = [section_path, *_list_photographs(section_path), *([label_map] if label_map else [])]
    return list(filter(os.path.exists, paths))


def escape_file_name(name: str) -> str:
    """Return `name` with undecodable bytes and control characters escaped, for tables and terminals."""
    text = os.fsencode(name).decode(errors="backslashreplace")
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _is_section_candidate(path: Path) -> bool:
    return path.suffix.lower() in SECTION_SUFFIXES and not path.name.startswith(".") and not path.is_dir()


def _list_photographs(section_path: Path) -> list[Path]:
    """Return the possible paths of the photograph that a section annotates. They need not exist."""
    if section_path.suffix.lower() == ".json":
        return _list_labelme_photographs(section_path)
    if section_path.name.endswith(ROBOFLOW_MASK_SUFFIX):
        return [section_path.with_name(section_path.name.removesuffix(ROBOFLOW_MASK_SUFFIX) + ".jpg")]
    if section_path.name == LABELME_MASK and section_path.with_name(LABELME_MAP).exists():
        return [section_path.with_name(name) for name in LABELME_PHOTOGRAPHS]
    return []


def _list_labelme_photographs(labelme_path: Path) -> list[Path]:
    """Return the file at `imagePath` and, in case it was moved, the file of that name next to the LabelMe file.

    An invalid LabelMe file gives no paths; `read_section` reports its error.
    """
    try:
        reference = _LabelMeImageReference.model_validate_json(decode_label_file(labelme_path.read_bytes()))
    except (OSError, ValidationError):
        return []
    image_path = PureWindowsPath(reference.image_path)  # accepts both kinds of slash
    candidates = [labelme_path.parent / image_path.as_posix(), labelme_path.parent / image_path.name]
    return [match for candidate in dict.fromkeys(candidates) for match in _find_matching_paths(candidate)]


def _find_matching_paths(path: Path) -> list[Path]:
    """Return the existing files that match `path`, which comes from a machine with unknown case rules and encoding."""
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        return [path]
    if path == path.parent:
        return []
    try:
        parents = [parent for parent in _find_matching_paths(path.parent) if parent.is_dir()]
        listings = [(parent, _index_directory(parent.absolute(), parent.stat().st_mtime_ns)) for parent in parents]
    except (OSError, RecursionError):
        return []
    return [parent / name for parent, names in listings for name in names.get(_normalize_name(path.name), ())]


@lru_cache(maxsize=16)
def _index_directory(directory: Path, mtime_ns: int) -> dict[str, list[str]]:
    """Return the entry names by normalized name.

    Every section in a directory may need this lookup, so it is cached. `mtime_ns` invalidates the cache.
    """
    names: dict[str, list[str]] = {}
    for entry in directory.iterdir():
        names.setdefault(_normalize_name(entry.name), []).append(entry.name)
    return names


def _normalize_name(name: str) -> str:
    """Return `name` in lower case, with each run of non-ASCII characters replaced by one placeholder."""
    return re.sub(r"[^\x00-\x7f]+", "\N{REPLACEMENT CHARACTER}", name).lower()
