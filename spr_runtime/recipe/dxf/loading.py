"""Loading a DXF file. ezdxf recovers its structure, but no number is guessed and no entity is dropped."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ezdxf.document import Drawing
from ezdxf.filemanagement import readfile
from ezdxf.lldxf.const import DXF12
from ezdxf.lldxf.types import TYPE_TABLE, DXFTag
from ezdxf.recover import Recover

from spr_runtime.errors import InputError

MAX_FILE_BYTES = 5_000_000
BINARY_SIGNATURE = b"AutoCAD Binary DXF"
STRUCTURE_CODE = 0
NAME_CODE = 2
TEXT_CODES = (1, 3, 999)

GROUP_CODE = re.compile(rb"\s*-?\d{1,4}\s*")
DECIMAL_COMMA = re.compile(rb"\s*[-+]?\d*,\d+(E[-+ ]?\d+)?\s*", re.IGNORECASE)
SPACE_IN_EXPONENT = re.compile(rb"(?<=E) (?=\d)", re.IGNORECASE)
SUBCLASS_MARKER = re.compile(rb"100\s+AcDb")  # in a file of version R12, only recovery ignores these

RawTag = tuple[int, bytes]
"""A group code and its value."""


def load_document(path: Path) -> Drawing:
    try:
        if not path.is_file():
            raise InputError("there is no such file", "dxf_not_found")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            text = f"the file has {size:,} bytes; the limit is {MAX_FILE_BYTES // 10**6} MB. Export only the outline"
            raise InputError(text, "dxf_too_large", size_bytes=size, max_bytes=MAX_FILE_BYTES)
        content = path.read_bytes()
        if content.startswith(BINARY_SIGNATURE):
            return readfile(path)
        with suppress(Exception):  # recovery takes twice as long, so only an irregular file gets it
            document = readfile(path)
            if (document.loaded_dxfversion or DXF12) > DXF12 or not SUBCLASS_MARKER.search(content):
                return document
        return _recover_document(content)
    except InputError:
        raise
    except Exception as error:  # on a corrupt file, ezdxf also raises built-in exceptions
        detail = str(error) or "unexpected end of file"
        raise InputError(f"cannot read it as DXF ({detail})", "dxf_unreadable", detail=detail) from error


def _recover_document(content: bytes) -> Drawing:
    """Like `ezdxf.recover.read` without the audit, which deletes invalid curves and resets undefined linetypes."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content.decode("utf-16").encode()
    raw_tags = list(_parse_tags(content.removeprefix(codecs.BOM_UTF8)))
    _require_complete_entities(raw_tags)
    recovered = Recover.run(io.BytesIO(b"".join(b"%d\n%s\n" % tag for tag in raw_tags) + b"0\nEOF\n"))
    tags: list[DXFTag] = []
    for section in recovered.section_dict.values():
        tags += [tag for entity in section for tag in entity]
        tags.append(DXFTag(STRUCTURE_CODE, "ENDSEC"))
    return Drawing.from_tags([*tags, DXFTag(STRUCTURE_CODE, "EOF")])


def _parse_tags(content: bytes) -> Iterator[RawTag]:
    """Yield the tags before EOF. If a text has a line break, which DXF does not allow, keep only its first line."""
    lines = enumerate(content.splitlines(), 1)
    code = STRUCTURE_CODE
    for line_number, line in lines:
        if not GROUP_CODE.fullmatch(line):
            if code in TEXT_CODES or not line.strip():
                continue
            raise ValueError(f"line {line_number} is not a group code")
        code = int(line)
        _, value = next(lines, (0, None))
        if value is None or (code, value.strip()) == (STRUCTURE_CODE, b"EOF"):
            return
        yield code, _validate_number(value, line_number + 1) if TYPE_TABLE.get(code) is float else value


def _validate_number(value: bytes, line_number: int) -> bytes:
    """Return `value` as `float` reads it. ezdxf's recovery would truncate an invalid one, such as "4,48" to 4."""
    number = SPACE_IN_EXPONENT.sub(b"+", value)
    try:
        float(number)
    except ValueError:
        written = value.strip().decode(errors="replace")[:40]
        if DECIMAL_COMMA.fullmatch(value):
            text = (
                f"its numbers have decimal commas, such as {written!r} on line {line_number}; DXF needs decimal points"
            )
            raise InputError(text, "dxf_decimal_comma", value=written, drawing_line=line_number) from None
        raise ValueError(f"{written!r} on line {line_number} is not a number") from None
    return number


def _require_complete_entities(tags: list[RawTag]) -> None:
    """Reject a truncated file, whose remaining curves could form another tool."""
    structure = [value.strip().upper() for code, value in tags if code in (STRUCTURE_CODE, NAME_CODE)]
    if b"ENTITIES" not in structure:
        raise ValueError("it has no section ENTITIES")
    if b"ENDSEC" not in structure[structure.index(b"ENTITIES") :]:
        raise ValueError("it ends within the section ENTITIES")
