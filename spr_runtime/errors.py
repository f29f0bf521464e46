"""The package's exceptions, and the reasons that errors, notes and verdicts carry."""

import copy
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self


class Reason(NamedTuple):
    """The cause of an error, a note or a verdict, in a form that each interface can word for its own users.

    `code` identifies the cause and `values` holds its parameters. `text` is the default wording. It names no
    command-line option and no Python function or argument.
    """

    code: str
    text: str
    values: Mapping[str, Any] = MappingProxyType({})

    def __str__(self) -> str:
        return self.text

    def __reduce__(self) -> tuple[type[Self], tuple[str, str, dict[str, Any]]]:
        return type(self), (self.code, self.text, dict(self.values))  # a mapping proxy cannot be pickled

    def as_dict(self) -> dict[str, Any]:
        return {"code": self.code, "text": self.text, "values": dict(self.values)}


class SprError(Exception):
    """Base class of the package's exceptions.

    `reason` holds `text`, `code` and `values`, which must be JSON types. `advice` tells a Python caller how to
    proceed, and is part of `str(error)`. The other interfaces look up their own advice by `reason.code`.
    """

    def __init__(self, text: str, code: str = "unspecified", /, *, advice: str | None = None, **values: Any) -> None:
        super().__init__(text)
        self.reason = Reason(code, text, values)
        self.advice = advice

    def __str__(self) -> str:
        return f"{self.reason.text}; {self.advice}" if self.advice else self.reason.text

    def with_context(self, context: str, **values: Any) -> Self:
        """Return a copy whose text starts with `context`, such as a file name, and which has further `values`."""
        error = copy.copy(self)
        error.reason = Reason(self.reason.code, f"{context}: {self.reason.text}", {**self.reason.values, **values})
        error.args = (error.reason.text,)
        return error


class InputError(SprError, ValueError):
    """A value, name or file from the caller is invalid. Commands exit with status 2."""


class OutOfRangeError(InputError):
    """The joint is valid, but outside the model's input domain."""

    @property
    def subject(self) -> str | None:
        """The input that is out of range, such as "rivet_length_mm" or "adhesive", if it is a single one."""
        subject: str | None = self.reason.values.get("subject")
        return subject


class SectionError(InputError):
    """A section cannot be read or measured."""


class ModelError(InputError):
    """A model is missing, corrupt, of another format or of a newer format version."""


class DeviceError(SprError, RuntimeError):
    """onnxruntime, or the requested device, is unavailable."""
