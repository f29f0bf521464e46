"""Font fallback for PNG text. Pillow's own font has little more than ASCII, so other text uses the system's fonts."""

import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import groupby
from typing import NamedTuple, cast

from PIL import ImageFont

SYSTEM_FONTS = (
    # Latin, Greek and Cyrillic
    "segoeui.ttf",
    "arial.ttf",
    "Arial.ttf",
    "LiberationSans-Regular.ttf",
    "NotoSans-Regular.ttf",
    "DejaVuSans.ttf",
    # Chinese, Japanese, Korean and Thai on Windows
    "msyh.ttc",
    "YuGothR.ttc",
    "msgothic.ttc",
    "msjh.ttc",
    "simsun.ttc",
    "malgun.ttf",
    "LeelawUI.ttf",
    # The same on Linux and macOS
    "NotoSansCJK-Regular.ttc",
    "NotoSansCJK-VF.ttc",
    "wqy-microhei.ttc",
    "wqy-zenhei.ttc",
    "DroidSansFallbackFull.ttf",
    "NotoSansThai-Regular.ttf",
    "Arial Unicode.ttf",
)
"""File names in order of preference. Pillow searches the system's font directories for them."""
PROBE_SIZE = 24
NONCHARACTER = "\U0010ffff"  # every font draws its missing glyph for this


class TextRun(NamedTuple):
    font_name: str | None
    """None is Pillow's own font."""
    text: str


def split_by_font(text: str) -> list[TextRun]:
    """Split `text` into runs of one font each. A character that no font has is replaced by its code point."""
    if text.isascii():
        return [TextRun(None, text)]
    text = unicodedata.normalize("NFC", text)
    for name in _iterate_font_names():
        if all(_has_glyph(name, character) for character in text):
            return [TextRun(name, text)]
    by_font = groupby(map(_select_font, text), key=lambda run: run.font_name)
    return [TextRun(name, "".join(run.text for run in runs)) for name, runs in by_font]


@lru_cache(maxsize=64)
def load_font(name: str | None, size: float) -> ImageFont.FreeTypeFont:
    if name is None:
        return cast(ImageFont.FreeTypeFont, ImageFont.load_default(max(1, size)))
    return ImageFont.truetype(name, max(1, size))


def _select_font(character: str) -> TextRun:
    runs = (TextRun(name, character) for name in _iterate_font_names() if _has_glyph(name, character))
    return next(runs, TextRun(None, f"[U+{ord(character):04X}]"))


def _iterate_font_names() -> Iterator[str | None]:
    yield None
    yield from filter(_is_installed, SYSTEM_FONTS)


@cache
def _is_installed(name: str) -> bool:
    try:
        load_font(name, PROBE_SIZE)
    except OSError:
        return False
    return True


@lru_cache(maxsize=4096)
def _has_glyph(name: str | None, character: str) -> bool:
    font = load_font(name, PROBE_SIZE)
    glyph, missing_glyph = ((font.getbbox(text), bytes(font.getmask(text))) for text in (character, NONCHARACTER))
    return glyph != missing_glyph
