"""Presentation of results: pictures, tables, terminal text and HTML reports."""

from spr_runtime.extras import require_extra

require_extra("tools", "writing a picture, table or report")
