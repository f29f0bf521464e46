"""Detection of missing results by their sequence numbers."""

from spr_runtime.errors import Reason
from spr_runtime.opcua.results import ResultHeader


class SequenceTracker:
    def __init__(self, last_number: int | None = None) -> None:
        self._last_number = last_number

    def add_result(self, header: ResultHeader) -> Reason | None:
        """Return the gap or the reset between the previous result and this one, if there is one."""
        number, previous = header.sequence_number, self._last_number
        if number is None:
            return None
        if header.is_summary:  # a vendor may count these with the joints or separately
            if previous is not None and number == previous + 1:
                self._last_number = number
            return None
        self._last_number = number
        if previous is None or number in (previous, previous + 1):  # the parts of one result share a number
            return None
        values = {"previous_number": previous, "sequence_number": number}
        if number < previous:
            return Reason("sequence_reset", f"the sequence number fell from {previous} to {number}", values)
        text = f"the results with the sequence numbers {previous + 1} to {number - 1} were not received"
        return Reason("sequence_gap", text, values | {"missing_count": number - previous - 1})
