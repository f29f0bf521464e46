"""Decoding of users' files. Programs on Windows save text in the machine's code page."""

import math
from typing import NamedTuple

from spr_runtime.errors import InputError

CANDIDATE_ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252", "latin_1"]
"""The encodings that are detected. latin_1 accepts the five bytes that cp1252 leaves undefined.

A table has too few letters to identify other code pages: with cp1250, cp1251 or cp932 as candidates, Western text is
often misread. Both code pages map each byte to one character and keep ASCII, so a wrong guess leaves digits,
delimiters and Latin letters unchanged.
"""


class DecodedText(NamedTuple):
    text: str
    encoding: str


def decode_text(content: bytes, encoding: str | None = None) -> DecodedText | None:
    """Decode `content` with `encoding`, or with a detected one. Return None if no candidate encoding fits."""
    if encoding is not None:
        return DecodedText(_decode_strictly(content, encoding), encoding)
    from charset_normalizer import from_bytes

    # With a finite threshold, an unusual table is rejected even if it starts with a byte order mark.
    match = from_bytes(content, cp_isolation=CANDIDATE_ENCODINGS, threshold=math.inf, preemptive_behaviour=False).best()
    return None if match is None else DecodedText(str(match), match.encoding)


def _decode_strictly(content: bytes, encoding: str) -> str:
    try:
        return content.decode(encoding).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeDecodeError as error:
        raise InputError(
            f"the byte at offset {error.start:,} is not valid in the encoding {encoding}",
            "decoding_failed",
            encoding=encoding,
            offset=error.start,
        ) from error
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"unknown encoding {encoding!r}; expected a name such as utf-8, cp1250 or cp932",
            "unknown_encoding",
            encoding=str(encoding),
        ) from error
