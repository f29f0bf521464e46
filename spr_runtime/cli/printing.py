"""Output to the terminal, which all commands use."""

import errno
import os
import re
import sys
from contextlib import suppress
from typing import TextIO

from spr_runtime.errors import SprError

# Control codes other than tab and line feed, and bidirectional overrides: a terminal would execute them.
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_control_characters(text: str) -> str:
    """Replace each control character by its escape sequence, such as \\x1b."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def print_line(text: str, *, err: bool = False) -> None:
    """Print a line, on standard error if `err`. Characters that the stream's encoding lacks are escaped.

    Raise `SprError` if standard output does not accept the complete line.
    """
    stream = sys.stderr if err else sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    line = f"{escape_control_characters(text)}\n".replace("\n", os.linesep)
    if not err:
        print_bytes(line.encode(encoding, "backslashreplace"))
    elif stream is not None:
        with suppress(OSError):  # a failure to print a note must not abort the command
            stream.write(f"{escape_control_characters(text)}\n".encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()


def print_bytes(content: bytes) -> None:
    """Write all of `content` to standard output, or raise `SprError`."""
    stream = sys.stdout
    if stream is None:
        raise SprError("cannot write the output: standard output is closed", "stdout_closed")
    try:
        _write_all(stream, content)
    except OSError as error:
        _redirect_to_null(stream)
        detail = error.strerror or str(error)
        raise SprError(f"the output is incomplete: {detail}", "output_truncated", detail=detail) from error


def _write_all(stream: TextIO, content: bytes) -> None:
    if not hasattr(stream, "buffer"):
        stream.write(content.decode(stream.encoding or "utf-8", "replace"))
        return
    stream.flush()
    remaining = memoryview(content)
    while remaining:
        byte_count = stream.buffer.write(remaining)  # an unbuffered stream may write only a part
        if not byte_count:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
        remaining = remaining[byte_count:]
    stream.buffer.flush()


def _redirect_to_null(stream: TextIO) -> None:
    """Prevent Python from flushing the failed stream again at exit, which would change the exit status."""
    with suppress(OSError, ValueError):
        descriptor = stream.fileno()
        null_descriptor = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null_descriptor, descriptor)
        os.close(null_descriptor)
