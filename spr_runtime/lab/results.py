"""Reading a lab's results and defects from its table. Both are fixed values; free text is never interpreted."""

import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from spr_runtime.errors import InputError, Reason
from spr_runtime.lab.columns import NEGATIVE_VALUES
from spr_runtime.limits import Verdict
from spr_runtime.quantities import DEFECTS, STRENGTHS
from spr_runtime.tables.cells import is_missing, normalize_cell
from spr_runtime.tables.headings import parse_heading
from spr_runtime.tables.table import Header, Row
from spr_runtime.tables.unknown_columns import UNUSED_PREFIX
from spr_runtime.text_values import MISSING_MARKERS

OK, NOK = "OK", "NOK"
UNAMBIGUOUS_NOK_VALUES = ("NOK", "not OK", "n.i.O.", "nicht in Ordnung", "fail", "failed", "rejected")
"""These mark a failure in any column. The other values count only in a result column: "Ng" is also a name."""
RESULT_VALUES = {
    OK: ("OK", "okay", "i.O.", "in Ordnung", "pass", "passed", "accept", "accepted", "good", "go"),
    NOK: (*UNAMBIGUOUS_NOK_VALUES, "reject", "NG", "no go", "bad", "scrap"),
}
DEFECT_VALUES = (*DEFECTS, "crack")
REJECTED = "rejected by the lab"
"""The failure of a joint that is NOK and has no defect."""
MAX_QUOTED_LENGTH = 60

ResultMap = Mapping[str, str]
"""From a lab's own result value to "OK" or "NOK"."""

# These match a heading's key. Each command that passes a column on beside its own puts "input" before the heading.
_RESULT_HEADING = re.compile(
    r"(input)*(lab|test|sample|specimen|joint)?"
    r"(result|verdict|judge?ment|assessment|rating|status|evaluation|outcome|decision|disposition"
    r"|ergebnis|bewertung|beurteilung|urteil|r[eé]sultat|resultado|risultato|判定|結果|结果|판정|결과"
    r"|ok|io|oknok|ionio|pass|passed|passfail|accepted|good)"
)
_DEFECTS_HEADING = re.compile(r"(input)*(joint)?(defects?|faults?|failures?|failed|nok|nio|fehler)(type|found)?")
_FAILURE_MODE_HEADING = re.compile(r".*(failure(mode|type|location|pattern)|(mode|type)offailure).*")
_IGNORED_HEADING = re.compile(
    rf"(input)*(({UNUSED_PREFIX}|predicted|risk|caveats|error|contradictions|file|plantfailure).*"
    r"|(sample|specimen)(id|name|no|nr|number|label|code|ref(erence)?)?)"
)
"""The package's own output columns, and the names of a joint."""
_REMARK_WORD = re.compile(
    r"(remark|note|comment|observation|finding|reason|result|defect|failure|description|conclusion|problem)s?"
    r"|verdict|status|condition|quality|visual|appearance|evaluation|assessment|judge?ment|outcome|decision"
    r"|crack\w*|breakthrough|buckl\w+|(bemerkung|anmerkung)(en)?|kommentare?|befund|risse?|beschreibung"
    r"|remarques?|commentaires?|observaciones|備考|备注|비고"
)


class _Role(Enum):
    RESULT = auto()
    DEFECTS = auto()
    REMARK = auto()
    OTHER = auto()


class _Cell(NamedTuple):
    role: _Role
    heading: str
    text: str


class LabResultReader:
    """Reads the columns that are not used otherwise and that the user does not pass through.

    `results` extends RESULT_VALUES.
    """

    def __init__(self, header: Header, results: ResultMap | None = None) -> None:
        keys = {
            index: parse_heading(header.headings[index]).key
            for index in header.unused_indices
            if index not in header.ignored_indices
        }
        self._header = header
        self._results = _build_result_table(results)
        self._roles = {
            index: _classify_heading(header.headings[index])
            for index, key in keys.items()
            if not _IGNORED_HEADING.fullmatch(key)
        }
        self._mode_indices = {index for index, key in keys.items() if _FAILURE_MODE_HEADING.fullmatch(key)}
        self._verdict_pairs = _pair_verdicts_with_reasons(keys)
        self.headings: dict[str, None] = {}
        """The columns that were read in the rows so far, as an ordered set."""

    def read_failures(self, row: Row) -> list[str]:
        """Return the row's defects, or REJECTED if it is NOK without any. `require_result` reports invalid values."""
        defects: list[str] = []
        is_rejected = False
        for role, heading, text in self._list_cells(row):
            key = _normalize_value(text)
            is_nok = key in _UNAMBIGUOUS_NOK_KEYS or (role is _Role.RESULT and self._results.get(key) == NOK)
            is_rejected |= is_nok
            if role is _Role.DEFECTS:
                defects += [name for name in _split_defects(text) if name in DEFECT_VALUES]
            if is_nok or role is not _Role.OTHER:
                self.headings[heading] = None
        return list(dict.fromkeys(defects)) or [REJECTED] * is_rejected

    def has_ok_result(self, row: Row) -> bool:
        cells = (cell for cell in self._list_cells(row) if cell.role is _Role.RESULT)
        return any(self._results.get(_normalize_value(cell.text)) == OK for cell in cells)

    def validate_values(self, row: Row) -> None:
        """Raise `InputError` for a result or a defect that is not one of the fixed values."""
        for cell in self._list_cells(row):
            if cell.role is _Role.RESULT and not _is_empty(cell) and _normalize_value(cell.text) not in self._results:
                values = _describe_cell(cell)
                text = f"the result {values['value']!r} in the column {cell.heading!r} is neither OK nor NOK"
                advice = f"pass results={{{values['value']!r}: 'OK' or 'NOK'}}, or columns={{{cell.heading!r}: None}}"
                raise InputError(text, "invalid_result", advice=advice, **values)
            if cell.role is _Role.DEFECTS and not set(_split_defects(cell.text)) <= set(DEFECT_VALUES):
                values = _describe_cell(cell)
                text = (
                    f"{values['value']!r} in the column {cell.heading!r} is not a known defect. "
                    f"Write any of {', '.join(DEFECT_VALUES)}, or give the result NOK and move the text to a remark"
                )
                raise InputError(text, "invalid_defect", expected=list(DEFECT_VALUES), **values)

    def find_unresolved_remark(self, row: Row) -> Reason | None:
        """Return a reason if the row has a remark, which may describe a failure, but no result and no defect."""
        cells = list(self._list_cells(row))
        has_result = any(cell.role is _Role.RESULT and _normalize_value(cell.text) in self._results for cell in cells)
        remark = next((cell for cell in cells if cell.role is _Role.REMARK and not _is_empty(cell)), None)
        if remark is None or has_result or self.read_failures(row):
            return None
        values = _describe_cell(remark)
        text = (
            f"the row has the remark {values['value']!r} in the column {remark.heading!r}, and no result. "
            "Write OK or NOK in a column 'result'"
        )
        return Reason("remark_without_result", text, values)

    def require_result(self, row: Row) -> None:
        """Raise `InputError` if it is unknown whether the joint failed, so that it is not learnt as a sound one."""
        self.validate_values(row)
        if reason := self.find_unresolved_remark(row):
            advice = f"or pass columns={{{reason.values['heading']!r}: None}}"
            raise InputError(reason.text, reason.code, advice=advice, **reason.values)

    def _list_cells(self, row: Row) -> Iterator[_Cell]:
        # The package's own verdict refers to limits. It is not the lab's result, and a violated limit is no failure.
        skipped = set()
        for verdict_index, reasons_index in self._verdict_pairs.items():
            if _is_package_verdict(self._header.headings[verdict_index], normalize_cell(row.cells[verdict_index])):
                skipped |= {verdict_index, reasons_index}
        # Every strength test ends in a failure mode, which does not make the joint a failed one.
        is_tested = not all(is_missing(row.cell(name)) for name in STRENGTHS)
        for index, role in self._roles.items():
            if index in skipped:
                continue
            text = normalize_cell(row.cells[index])
            if is_tested and index in self._mode_indices:
                role = _Role.DEFECTS if _names_only_setting_defects(text) else _Role.OTHER
            yield _Cell(role, self._header.headings[index], text)


def _normalize_value(text: str) -> str:
    """Return `text` in lower case, without spaces, dots, underscores and hyphens unless it is a number."""
    text = text.casefold().strip()
    return text if any(map(str.isdigit, text)) else re.sub(r"[\s._-]", "", text) or text


_UNAMBIGUOUS_NOK_KEYS = frozenset(map(_normalize_value, UNAMBIGUOUS_NOK_VALUES))


def _build_result_table(results: ResultMap | None) -> dict[str, str]:
    """Return OK or NOK for each normalized value of RESULT_VALUES and `results`."""
    table = {_normalize_value(value): result for result, values in RESULT_VALUES.items() for value in values}
    if not isinstance(results, Mapping | None):
        text = f"the result values must map each value to OK or NOK, not be {results!r:.60}"
        raise InputError(text, "invalid_result_mapping", value=repr(results))
    for value, result in (results or {}).items():
        if not isinstance(value, str) or not value.strip() or str(result).upper() not in RESULT_VALUES:
            text = f"cannot read the result {value!r} as {result!r}; expected a text that is read as OK or NOK"
            raise InputError(text, "invalid_result_mapping", value=repr(value))
        existing = table.setdefault(_normalize_value(normalize_cell(value)), result.upper())
        if existing != result.upper():
            text = f"cannot read the result {value!r} as {result}, because it already means {existing}"
            raise InputError(text, "conflicting_result_mapping", value=value, result=existing)
    return table


def _classify_heading(text: str) -> _Role:
    heading = parse_heading(text)
    if _RESULT_HEADING.fullmatch(heading.key):
        return _Role.RESULT
    if _DEFECTS_HEADING.fullmatch(heading.key):
        return _Role.DEFECTS
    return _Role.REMARK if any(map(_REMARK_WORD.fullmatch, heading.words)) else _Role.OTHER


def _pair_verdicts_with_reasons(keys: Mapping[int, str]) -> dict[int, int]:
    """Return the index of the column of reasons for the index of each column of verdicts that has one."""
    indices = {key: index for index, key in keys.items()}
    pairs = {index: key.removesuffix("verdict") + "reasons" for index, key in keys.items() if key.endswith("verdict")}
    return {index: indices[key] for index, key in pairs.items() if key in indices}


def _is_package_verdict(heading: str, text: str) -> bool:
    """Return whether a command wrote this verdict. A lab writes OK too, but rarely under a lower-case heading."""
    if text in (Verdict.NOT_OK, Verdict.NOT_DECIDABLE):
        return True
    return text in (Verdict.OK, "") and heading.islower()


def _split_defects(text: str) -> list[str]:
    """Return the lower-case names in a cell of defects. A name may be written with a space, as in "no interlock"."""
    text = text.casefold()
    if text in NEGATIVE_VALUES or text == OK.casefold():
        return []
    for name in DEFECT_VALUES:
        text = text.replace(name.replace("_", " "), name)
    return re.findall(r"[^\s,;]+", text)


def _names_only_setting_defects(text: str) -> bool:
    """Return whether a failure mode names defects that exist before the test. A crack may come from the test."""
    names = _split_defects(text)
    return bool(names) and set(names) <= set(DEFECTS)


def _is_empty(cell: _Cell) -> bool:
    return cell.text.casefold() in MISSING_MARKERS


def _describe_cell(cell: _Cell) -> dict[str, Any]:
    return {"heading": cell.heading, "value": cell.text[:MAX_QUOTED_LENGTH]}
