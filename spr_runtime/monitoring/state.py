"""What a monitor remembers of earlier joints, and the interface of a journal that stores it with each judgement."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

from pydantic import ValidationError
from pydantic_core import from_json

from spr_runtime.errors import InputError
from spr_runtime.monitoring.drift import DriftState
from spr_runtime.monitoring.repeats import CurveFingerprint
from spr_runtime.storage import StrictModel, describe_validation_error, read_format_version

STATE_FORMAT, STATE_VERSION = "spr-monitor-state", 1


class RecipeState(StrictModel):
    drift: DriftState = DriftState()
    recent_curves: tuple[CurveFingerprint, ...] = ()


class MonitorState(StrictModel):
    """The state of some or all recipes of one reference. It is valid with any model and calibration."""

    format: str = STATE_FORMAT
    format_version: int = STATE_VERSION
    reference: str
    """The SHA-256 of the reference's content."""
    recipes: dict[str, RecipeState]

    @classmethod
    def parse_content(cls, content: Mapping[str, Any] | str | bytes, reference: str) -> Self:
        """Validate `content`, which is JSON or its parsed form, as a state of the reference with that digest."""
        try:
            fields = from_json(content) if isinstance(content, str | bytes) else content
        except ValueError as error:
            raise InputError(f"the monitor state is not JSON: {error}", "invalid_monitor_state") from error
        read_format_version(fields, STATE_FORMAT, STATE_VERSION, "the monitor state")
        try:
            state = cls.model_validate(fields)
        except ValidationError as error:
            text = f"the monitor state is not valid: {describe_validation_error(error)}"
            raise InputError(text, "invalid_monitor_state") from error
        if state.reference != reference:
            text = f"the monitor state belongs to the reference {state.reference}, but this monitor uses {reference}"
            raise InputError(text, "state_reference_mismatch", recorded=state.reference, current=reference)
        return state


class JournalEntry(Protocol):
    @property
    def record(self) -> Mapping[str, Any]:
        """The stored output of `Judgement.record`."""


class JournalTransaction[Entry: JournalEntry](Protocol):
    """Reads include the transaction's own writes."""

    def find_retry(self, joint_id: str, get_readings: Callable[[], Mapping[str, Any]], /) -> Entry | None:
        """Return the entry of `joint_id`, if any. Raise `InputError` unless its `set_joint` has those readings."""

    def add_record(self, joint_id: str, recipe_id: str, record: Mapping[str, Any], /) -> Entry: ...

    def load_state(self, key: str, /) -> bytes | None: ...

    def save_state(self, key: str, state: bytes, /) -> None: ...


class JudgementJournal(Protocol):
    def begin_transaction(self) -> AbstractContextManager[JournalTransaction[Any]]:
        """Exclude other writers. When the block ends all its writes are durable; if anything raises, none is."""
