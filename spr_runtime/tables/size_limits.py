"""The size limits of tables."""

from spr_runtime.errors import InputError

MAX_BYTES = 50_000_000
MAX_ROWS = 100_000
MAX_COLUMNS = 1_000
MAX_CELLS = 10_000_000
MAX_HEADER_SEARCH_ROWS = 100
MAX_UNPACKED_RATIO = 4
"""The limit of a workbook's unpacked size, as a multiple of the limit of its file size."""

# For tables that are streamed.
MAX_STREAMED_ROWS = 1_000_000
MAX_STREAMED_BYTES = 4_000_000_000
MAX_STREAMED_WORKBOOK_BYTES = 300_000_000
MAX_LINE_CHARACTERS = 2_000_000


def check_count(count: int, limit: int, unit: str) -> None:
    """Raise `InputError` if `count` exceeds `limit`. `unit` is what is counted, such as "rows"."""
    if count > limit:
        raise InputError(f"too large: the limit is {limit:,} {unit}", "table_too_large", limit=limit, unit=unit)


def check_byte_count(byte_count: int, limit: int, unit: str = "MB") -> None:
    """Like `check_count`, with the limit reported in megabytes."""
    if byte_count > limit:
        limit_mb = limit // 10**6
        raise InputError(f"too large: the limit is {limit_mb:,} {unit}", "table_too_large", limit=limit_mb, unit=unit)
