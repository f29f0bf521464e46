"""The errors of the journal."""

from spr_runtime.errors import InputError, SprError


class JournalError(SprError, RuntimeError):
    """The journal cannot be read or written. A joint that was being judged has no verdict, and was not stored."""


class ConflictError(InputError):
    """The journal has a joint with the same id and other readings."""
