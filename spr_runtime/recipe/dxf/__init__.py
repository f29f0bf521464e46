"""Reading a tool outline from a DXF drawing: load it, select and flatten its curves, check its scale, and join them."""

from pathlib import Path

from spr_runtime.errors import InputError
from spr_runtime.extras import require_extra
from spr_runtime.recipe.drawing import AnnotatedOutline
from spr_runtime.storage import StrPath


def read_dxf(path: StrPath, *, is_full_size: bool = False) -> AnnotatedOutline:
    """Return the points of the outline in a DXF file, in mm, for the `outline` of a `Rivet` or a `Die`.

    A closed outline ends on its first point. If a vertical centre line bounds the outline, it is moved to r = 0.
    If the drawing states no scale, a rivet that may be a smaller one at 2:1 needs `is_full_size`.
    """
    try:
        require_extra("tools", "reading a DXF file")
        from spr_runtime.recipe.dxf.sketch import read_outline

        outline = read_outline(Path(path))
    except InputError as error:
        raise error.with_context(str(path), drawing=str(path)) from error
    outline.has_scale |= is_full_size
    return outline
