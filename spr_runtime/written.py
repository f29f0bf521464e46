"""A joint in text form, such as {"top": "DP600:1.2", ...}: the options of a command, and the fields of a request."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spr_runtime.errors import InputError, Reason
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.die import DEFAULT_DIE
from spr_runtime.recipe.joint import DEFAULT_CLAMP_KN, MAX_SHEETS, Joint, Setting, Sheet
from spr_runtime.recipe.notation import MAX_TOOL_NAME_LENGTH
from spr_runtime.recipe.rivet import DEFAULT_RIVET

SHEET_FORMAT = "MATERIAL:MM"
SHEET_FIELDS = ("top", "middle", "bottom")
MAX_MIDDLE_SHEETS = MAX_SHEETS - 2


class FieldError(InputError):
    """The value of `field` is invalid. `cause` says why, and `reason` has the code and the values of that cause."""

    def __init__(self, field: str, cause: Reason, advice: str | None = None) -> None:
        super().__init__(f"{field}: {cause.text}", cause.code, advice=advice, **{**cause.values, "field": field})
        self.field = field
        self.cause = cause.text

    def __reduce__(self) -> tuple[type[Self], tuple[str, Reason], dict[str, Any]]:
        return type(self), (self.field, self.reason._replace(text=self.cause)), self.__dict__


class WrittenJoint(BaseModel):
    """A recipe whose sheets and tools are given by name."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)

    top: str = Field(description="The top sheet, such as SPFC590DP:1.2.")
    middle: list[str] | str | None = Field(None, description="One or two sheets between top and bottom.")
    bottom: str = Field(description="The bottom sheet, such as Al5754:2.0.")
    rivet: str = Field(DEFAULT_RIVET, description="Style, diameter x length and hardness, or your part number.")
    die: str = Field(
        DEFAULT_DIE, description="Diameter x depth, then p and the height of any pip, or your part number."
    )
    head_height_mm: float | None = Field(None, description="Positive if the head protrudes. By default it is flush.")
    force_kn: float | None = Field(None, description="Set the rivet to this force instead of a head height.")
    clamp_kn: float = Field(DEFAULT_CLAMP_KN, description="The clamp force.")
    adhesive: bool = Field(False, description="There is adhesive between the sheets.")

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> Self:
        """Validate the names and types of `fields`. Raise `FieldError` for the first invalid one."""
        if not isinstance(fields, Mapping):
            type_name = type(fields).__name__
            raise InputError(
                f"a joint must be an object with top and bottom, not {type_name}", "invalid_joint_type", type=type_name
            )
        try:
            return cls.model_validate(dict(fields))
        except ValidationError as error:
            # Report an unknown field first: a misspelt name also makes a required field missing.
            detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
            names = list(cls.model_fields)
            reasons = {
                "missing": Reason("missing_field", f"this sheet is required, as {SHEET_FORMAT}"),
                "extra_forbidden": Reason(
                    "unknown_field", f"there is no such field; the fields are {', '.join(names)}", {"fields": names}
                ),
            }
            reason = reasons.get(detail["type"], Reason("invalid_field_type", detail["msg"].lower()))
            raise FieldError(str(detail["loc"][0]), reason) from error

    def joint(self, catalogue: Catalogue | None = None) -> Joint:
        """Build the joint, looking up the user's materials and tools in `catalogue`. Raise `FieldError`."""
        catalogue = catalogue or Catalogue()
        sheets = self._build_sheets(catalogue)
        with _attribute_errors_to("rivet"):
            rivet = catalogue.get_rivet(self.rivet)
        with _attribute_errors_to("die"):
            die = catalogue.get_die(self.die)
        return Joint(sheets=sheets, rivet=rivet, die=die, setting=self._build_setting())

    def _build_sheets(self, catalogue: Catalogue) -> list[Sheet]:
        middle = [self.middle] if isinstance(self.middle, str) else self.middle or []
        if len(middle) > MAX_MIDDLE_SHEETS:
            count = len(middle) + 2
            message = f"a stack has at most {MAX_SHEETS} sheets, not {count}"
            raise FieldError("middle", Reason("too_many_sheets", message, {"sheet_count": count, "limit": MAX_SHEETS}))
        sheets: list[Sheet] = []
        for field, texts in zip(SHEET_FIELDS, ([self.top], middle, [self.bottom]), strict=True):
            if (length := max(map(len, texts), default=0)) > MAX_TOOL_NAME_LENGTH:
                message = f"the text has {length:,} characters; expected at most {MAX_TOOL_NAME_LENGTH}"
                raise FieldError(
                    field, Reason("sheet_text_too_long", message, {"length": length, "limit": MAX_TOOL_NAME_LENGTH})
                )
            with _attribute_errors_to(field):
                sheets += map(catalogue.parse_sheet, texts)
        return sheets

    def _build_setting(self) -> Setting:
        # Add one field at a time, so that an error belongs to the field that was added last.
        with _attribute_errors_to("head_height_mm"):
            Setting(self.head_height_mm)
        with _attribute_errors_to("force_kn"):
            Setting(self.head_height_mm, self.force_kn)
        with _attribute_errors_to("clamp_kn"):
            return Setting(self.head_height_mm, self.force_kn, self.clamp_kn, self.adhesive)


@contextmanager
def _attribute_errors_to(field: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FieldError(field, error.reason, error.advice) from error
