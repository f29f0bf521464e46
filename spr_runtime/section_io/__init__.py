"""Reading labelled sections from images and LabelMe files. `reader.read_section` runs the whole pipeline."""

from spr_runtime.extras import require_extra

require_extra("tools", "reading a section's file")
