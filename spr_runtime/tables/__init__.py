"""CSV and XLSX tables: reading joints, materials and tools, and writing results."""

from spr_runtime.extras import require_extra

require_extra("tools", "reading or writing a table")
