"""The format of the label images that this package writes: their colours, and metadata with scale and origin."""

from typing import Annotated

from pydantic import BaseModel, Field

from spr_runtime.section.section import ModelBasis, Origin

Colour = tuple[int, int, int]

# In the order of the classes: background, rivet, top, bottom and the two middle sheets.
COLOURS: tuple[Colour, ...] = ((0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 0), (0, 255, 255))
METADATA_KEY = "spr"


class MaskMetadata(BaseModel, frozen=True):
    """Stored as JSON in a text chunk of the PNG."""

    pixel_mm: Annotated[float, Field(gt=0, allow_inf_nan=False)]
    origin: Origin
    model_basis: ModelBasis = "simulation"
    size: tuple[int, int]
    """Editors keep text chunks when they resize, so `pixel_mm` holds only while the picture has this size."""
