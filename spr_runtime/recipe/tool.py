"""The base class of rivets and dies. A tool is defined by dimensions or an outline, and may have a part number."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple, Self

from spr_runtime.errors import InputError
from spr_runtime.recipe.outline import Outline


class Tool:
    """The base of the frozen dataclasses `Rivet` and `Die`."""

    __slots__ = ()
    _KIND: ClassVar[str]
    _DIMENSIONS: ClassVar[tuple[str, ...]]
    """The optional fields, which take a typical value if they are None."""

    @property
    def explicit_dimensions(self) -> dict[str, float]:
        """The optional dimensions that were set explicitly."""
        return {name: value for name in self._DIMENSIONS if (value := getattr(self, name)) is not None}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**fields)

    def _set_field(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def _validate_name(self, name: object) -> None:
        if not isinstance(name, str):
            raise InputError(
                f"the {self._KIND}'s name must be text, not {name!r}",
                "invalid_tool_name",
                tool=self._KIND,
                value=repr(name),
            )

    def _apply_outline(self, points: Outline, parse: Callable[[Outline], NamedTuple]) -> None:
        """Set the outline and the main sizes to the fields of `parse(points)`."""
        if self.explicit_dimensions:
            raise InputError(
                f"give a {self._KIND}'s outline or its {', '.join(self.explicit_dimensions)}, not both",
                "outline_with_dimensions",
                tool=self._KIND,
                dimensions=list(self.explicit_dimensions),
            )
        for name, value in parse(points)._asdict().items():
            self._set_field(name, value)
