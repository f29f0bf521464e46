"""Conversion of library and validation errors to error replies, which name the request field at fault."""

import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, Self, get_args

from pydantic import BaseModel

from spr_runtime.errors import InputError, ModelError, OutOfRangeError, Reason, SprError
from spr_runtime.journal.errors import ConflictError, JournalError
from spr_runtime.written import FieldError

_MAP_HEADING = "if a column has another heading, map that heading to the column name in table.columns"
API_ADVICE = {
    "no_limits": "add one to the field limits, such as min_interlock_mm",
    "unknown_material": "the command `spr materials` lists the built-in grades",
    "unknown_column": 'in table.columns, map "{heading}" to a column name, or to null to pass it through',
    "missing_columns": _MAP_HEADING,
    "header_not_found": _MAP_HEADING,
    "duplicate_columns": "or map the correct heading to {column} in table.columns",
    "mapped_heading_not_found": "correct table.columns",
    "not_text": "or send it as table.text",
    "no_reference": "restart it with --reference and your limits",
    "id_conflict": "give each joint an id of its own",
    "limit_loosened": "omit it, or ask the service's operator to change the plant's limits",
    "host_not_allowed": "its operator can add a name with --allow-host",
}
"""Advice templates for API clients, by reason code. They name an option only where no request field can help."""

# The request field that holds a model input, by the input's first word. Any other input is a field itself.
_FIELD_BY_INPUT_PREFIX = {
    "top": "top",
    "middle": "middle",
    "middle2": "middle",
    "sheet": "middle",
    "bottom": "bottom",
    "stack": "bottom",
    "rivet": "rivet",
    "die": "die",
}
# The request field at fault, for errors that arise only when the library combines several inputs.
_FIELD_BY_CODE = {"dependent_axes": "y", "contradictory_limits": "limits"}
# The text and the code for some of pydantic's error types.
_VALIDATION_REASONS = {
    "missing": ("this field is required", "missing_field"),
    "model_attributes_type": ("this must be a JSON object", "invalid_field_type"),
    "model_type": ("this must be a JSON object", "invalid_field_type"),
}
# The model errors whose text has no path of the server.
_PUBLIC_MODEL_ERROR_CODES = frozenset(
    {"no_section_decoded", "non_finite_output", "no_direct_measures", "no_die_inputs", "quantity_not_screened"}
)
_SERVER_PATH_KEYS = frozenset({"directory", "path"})


class RequestError(SprError):
    """A request fails with HTTP `status`. `field` is the path of the field at fault, such as "stacks.0.top"."""

    def __init__(
        self,
        text: str,
        code: str,
        /,
        *,
        field: str | None = None,
        status: int = HTTPStatus.UNPROCESSABLE_ENTITY,
        **values: Any,
    ) -> None:
        super().__init__(text, code, **values)
        self.field = field
        self.status = status
        self.out_of_range = False
        self.subject: str | None = None

    @classmethod
    def from_error(
        cls, error: SprError, field: str | None = None, status: int = HTTPStatus.UNPROCESSABLE_ENTITY
    ) -> Self:
        """Wrap a library error. Drop its advice for Python callers, and the values that are paths on the server."""
        values = {name: value for name, value in error.reason.values.items() if name not in _SERVER_PATH_KEYS}
        reason = error.reason._replace(values=values)
        if isinstance(error, FieldError):  # the reply has the field's path as a separate key
            field = f"{field}.{values.pop('field')}" if field else values.pop("field")
            reason = reason._replace(text=error.cause)
        wrapped = cls(reason.text, reason.code, field=field or _FIELD_BY_CODE.get(reason.code), status=status)
        wrapped.reason = reason
        if isinstance(error, OutOfRangeError):
            wrapped.out_of_range = True
            wrapped.subject = error.subject
        return wrapped

    def to_record(self) -> dict[str, Any]:
        return {
            "cause": append_advice(self.reason, API_ADVICE),
            "field": self.field,
            "out_of_range": self.out_of_range,
            "subject": self.subject,
            "code": self.reason.code,
            # Invalid input can be NaN or infinite, which a JSON parser rejects. It becomes null.
            "values": json.loads(json.dumps(dict(self.reason.values)), parse_constant=lambda _: None),
        }


def build_missing_host_error() -> RequestError:
    text = "the Host header is missing; send the service's address in it, such as Host: localhost"
    return RequestError(text, "missing_host", status=HTTPStatus.BAD_REQUEST)


def build_internal_error() -> RequestError:
    text = "internal error; see the service's log"
    return RequestError(text, "internal_error", status=HTTPStatus.INTERNAL_SERVER_ERROR)


def append_advice(reason: Reason, templates: Mapping[str, str]) -> str:
    """Return the reason's text, followed by the advice that `templates` has for its code, if any."""
    template = templates.get(reason.code)
    return f"{reason.text}; {template.format_map(reason.values)}" if template else reason.text


@contextmanager
def translate_input_errors(field: str | None = None) -> Iterator[None]:
    """Raise an `InputError` as a `RequestError` for `field`, or for the nested field that the error names."""
    try:
        yield
    except InputError as error:
        raise RequestError.from_error(error, field) from error


@contextmanager
def translate_model_errors() -> Iterator[None]:
    """Raise an error of the model as a `RequestError`, for the field that holds the out-of-range input."""
    try:
        yield
    except OutOfRangeError as error:
        subject = error.subject
        field = subject and _FIELD_BY_INPUT_PREFIX.get(subject.partition("_")[0], subject)
        raise RequestError.from_error(error, field) from error
    except ModelError as error:
        if error.reason.code in _PUBLIC_MODEL_ERROR_CODES:
            raise RequestError.from_error(error) from error
        # measures.onnx is loaded on first use, and the text of a loading error contains its path.
        logging.getLogger(__name__).error("%s", error)
        raise RequestError("the model cannot be loaded or run; see the service's log", error.reason.code) from error


@contextmanager
def translate_journal_errors() -> Iterator[None]:
    try:
        yield
    except ConflictError as error:
        raise RequestError.from_error(error, "id", HTTPStatus.CONFLICT) from error
    except JournalError as error:  # its text has the file's path
        text = f"the journal is unavailable: {error.reason.values['cause']}"
        raise RequestError(text, error.reason.code, status=HTTPStatus.SERVICE_UNAVAILABLE) from error


def translate_validation_errors(errors: Sequence[Mapping[str, Any]], body_type: type[BaseModel]) -> RequestError:
    """Convert the first of pydantic's `errors`. An unknown field has priority: a misspelling causes a missing field."""
    error = min(errors, key=lambda error: error["type"] != "extra_forbidden")
    if error["type"] == "json_invalid":
        position = error["loc"][-1]
        text = f"the body is not JSON: {error['ctx']['error']} at character {position}"
        return RequestError(text, "invalid_json", position=position)
    path, parent_type = _resolve_location(error["loc"][1:], body_type)
    if error["type"] == "extra_forbidden":
        fields = list(parent_type.model_fields)
        text = f"there is no such field; the fields are {', '.join(fields)}"
        return RequestError(text, "unknown_field", field=".".join([*path, error["loc"][-1]]), fields=fields)
    if not path:
        return RequestError("the body must be a JSON object", "invalid_body")
    message = error["msg"].removeprefix("Value error, ")
    text, code = _VALIDATION_REASONS.get(error["type"], (message[0].lower() + message[1:], "invalid_field"))
    return RequestError(text, code, field=".".join(path))


def _resolve_location(location: Sequence[str | int], model_type: type[BaseModel]) -> tuple[list[str], type[BaseModel]]:
    """Return the field names and list indices in `location`, without pydantic's type tags, and the innermost model."""
    path = []
    for part in location:
        if isinstance(part, str):
            if part not in model_type.model_fields:
                break
            model_type = _find_model_type(model_type.model_fields[part].annotation) or model_type
        path.append(str(part))
    return path, model_type


def _find_model_type(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_model_type, get_args(annotation))), None)
