"""Text outside ASCII in PNG pictures. The tests hold with any set of system fonts."""

import io

import numpy as np
import pytest
from PIL import Image

from spr_runtime.output.drawing import fonts
from spr_runtime.output.drawing.png import render_png
from spr_runtime.output.drawing.scene import Scene


def render_text(text):
    scene = Scene(300, 40, "")
    scene.add_text(complex(10, 20), text, "#000000", 20)
    return np.asarray(Image.open(io.BytesIO(render_png(scene))).convert("L"))


def test_render_png_draws_each_character_differently():
    characters = "äéµЖЯ车门ドア문\U0010ffff"  # the last is a missing glyph in every font
    assert len({render_text(character).tobytes() for character in characters}) == len(characters)


def test_render_png_draws_combining_accent_like_precomposed_letter():
    assert np.array_equal(render_text("Tu\N{COMBINING DIAERESIS}r"), render_text("Tür"))


def test_render_png_fits_wide_text_into_picture():
    inked_columns = np.flatnonzero(render_text("车门" * 12).min(axis=0) < 255)
    assert 250 < inked_columns.max() < 298


def test_split_by_font_uses_code_point_without_font(monkeypatch):
    monkeypatch.setattr(fonts, "SYSTEM_FONTS", ("not-installed.ttf",))
    assert fonts.split_by_font("B 车") == [(None, "B [U+8F66]")]


def test_split_by_font_uses_one_system_font_that_has_all_characters():
    try:
        fonts.load_font("DejaVuSans.ttf", 10)
    except OSError:
        pytest.skip("requires the font DejaVu Sans")
    ((font_name, text),) = fonts.split_by_font("Tür é 5 µm Дверь")
    assert font_name in fonts.SYSTEM_FONTS and text == "Tür é 5 µm Дверь"
