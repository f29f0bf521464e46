"""Traversal of a drawing's model space and blocks."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ezdxf.document import Drawing
from ezdxf.entities.dxfgfx import DXFGraphic
from ezdxf.entities.insert import Insert
from ezdxf.math import Matrix44

from spr_runtime.errors import InputError

MAX_ENTITIES = 10_000
MAX_BLOCK_DEPTH = 8
CURVE_TYPES = {"LINE", "ARC", "CIRCLE", "ELLIPSE", "LWPOLYLINE", "POLYLINE", "SPLINE"}

OUTLINE_LAYER = r"outline|profile?|contour|kontur"
CENTRE_LAYER = r"(.*[\W_])?(cent(er|re)\w*|axis|mittellinie\w*)([\W_].*)?"
ANNOTATION_LAYER = rf"{CENTRE_LAYER}|(.*[\W_])?(dim(s|ension\w*)?|hatch\w*|defpoints|bema\w+)([\W_].*)?"
CENTRE_LINETYPE = r"cent(er|re)|dash_?dot|iso0?[48]w|mitte|strichpunkt"
DASHED_LINETYPE = r"cent(er|re)|dash|dot|hidden|phantom|divide|border|iso\d|mitte|strich|verdeckt"


class Instance(NamedTuple):
    """A visible entity, with the properties that result from its layer and its block references."""

    entity: DXFGraphic
    matrix: Matrix44
    """From the entity's block to the model space."""
    layer: str
    is_annotation: bool
    is_centre_line: bool

    @property
    def scale(self) -> float:
        return float(max(self.matrix.ux.magnitude, self.matrix.uy.magnitude))


def list_instances(document: Drawing) -> list[Instance]:
    return list(_EntityWalker(document).iterate_instances(document.modelspace()))


def select_outline_curves(instances: Iterable[Instance]) -> list[Instance]:
    """Return the solid curves of the outline layer or, if there is none, of all layers."""
    curves = [item for item in instances if item.entity.dxftype() in CURVE_TYPES and not item.is_annotation]
    return [curve for curve in curves if re.fullmatch(OUTLINE_LAYER, curve.layer, re.IGNORECASE)] or curves


class _EntityWalker:
    """Depth and entity count are limited, because blocks can be recursive.

    It multiplies the matrices of nested blocks. `Insert.virtual_entities` fails on a Z scale of 0, as LibreCAD writes.
    """

    def __init__(self, document: Drawing) -> None:
        self.layers = {layer.dxf.name.lower(): layer for layer in document.layers}
        self.entity_count = 0

    def iterate_instances(
        self, entities: Iterable[DXFGraphic], parent: Instance | None = None, depth: int = 0
    ) -> Iterator[Instance]:
        if depth > MAX_BLOCK_DEPTH:
            text = f"blocks are nested more than {MAX_BLOCK_DEPTH} levels deep"
            raise InputError(text, "dxf_blocks_too_deep", max_depth=MAX_BLOCK_DEPTH)
        for entity in entities:
            self.entity_count += 1
            if self.entity_count > MAX_ENTITIES:
                text = f"the drawing has more than {MAX_ENTITIES:,} entities; export only the outline"
                raise InputError(text, "dxf_too_many_entities", max_entities=MAX_ENTITIES)
            if (instance := self._build_instance(entity, parent)) is None:
                continue
            if not isinstance(entity, Insert):
                yield instance
            elif (block := entity.block()) is not None:
                yield from self.iterate_instances(entity.attribs, instance, depth + 1)
                reference = instance._replace(matrix=entity.matrix44() @ instance.matrix)
                yield from self.iterate_instances(block, reference, depth + 1)
            elif not instance.is_annotation:
                raise ValueError(f"the block {entity.dxf.name!r} is not defined")

    def _build_instance(self, entity: DXFGraphic, parent: Instance | None) -> Instance | None:
        """Return None for an entity that is not visible, or of a type that ezdxf does not know."""
        if not isinstance(entity, DXFGraphic) or entity.dxf.invisible:
            return None
        layer_name = parent.layer if parent and entity.dxf.layer == "0" else entity.dxf.layer
        layer = self.layers.get(layer_name.lower())
        if layer is not None and (layer.is_off() or layer.is_frozen()):
            return None
        linetype = entity.dxf.linetype
        if layer is not None and linetype.upper() == "BYLAYER":
            linetype = layer.dxf.linetype

        def has_style(layer_pattern: str, linetype_pattern: str) -> bool:
            is_on_layer = re.fullmatch(layer_pattern, layer_name, re.IGNORECASE)
            return bool(is_on_layer or re.search(linetype_pattern, linetype, re.IGNORECASE))

        return Instance(
            entity,
            matrix=parent.matrix if parent else Matrix44(),
            layer=layer_name,
            is_annotation=bool(parent and parent.is_annotation) or has_style(ANNOTATION_LAYER, DASHED_LINETYPE),
            is_centre_line=entity.dxftype() == "LINE" and has_style(CENTRE_LAYER, CENTRE_LINETYPE),
        )
