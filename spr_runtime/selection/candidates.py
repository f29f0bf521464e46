"""The candidates of a selection: the pairs of rivet and die on offer, the stacks, and the head heights to try."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from spr_runtime.errors import InputError
from spr_runtime.limits import Limits, build_no_limits_error, override_limits
from spr_runtime.outcome import Interval
from spr_runtime.recipe.catalogue import Catalogue
from spr_runtime.recipe.die import Die
from spr_runtime.recipe.joint import Joint
from spr_runtime.recipe.rivet import Rivet
from spr_runtime.tables.cells import normalize_cell
from spr_runtime.tables.columns import TOOLING_COLUMNS
from spr_runtime.tables.joints import JointRow, read_joints
from spr_runtime.tables.reader import read_table
from spr_runtime.tables.schema import ColumnMap
from spr_runtime.tables.source import Source, Upload
from spr_runtime.tables.table import Row
from spr_runtime.tables.unknown_columns import check_tool_column

MAX_PAIRS = 100_000
# These shank diameters separate the rivets that take the small, the typical and the large dies.
SMALL_SHANK_THRESHOLD_MM = 4.3
LARGE_SHANK_THRESHOLD_MM = 6.2

# Style, diameter, lengths and hardness classes.
TYPICAL_RIVETS = (
    ("C", 5.3, (4.0, 4.5, 5.0, 5.5, 6.0, 6.5, 7.0, 7.5, 8.0, 8.5, 9.0), ("H2", "H4", "H6")),
    ("HD", 5.5, (4.0, 4.5, 5.0, 5.5, 6.0, 6.5, 7.0, 7.5, 8.0), ("H4", "H5", "H6")),
    ("C", 3.35, (3.0, 3.5, 4.0, 4.5, 5.0), ("H2", "H4")),
    ("C", 6.5, (9.0, 9.5, 10.0, 10.5, 11.0, 11.5), ("H4", "H6")),  # for stacks in which a thinner leg buckles
)
# Diameters, depths and pip heights.
TYPICAL_DIES = ((9.0, 10.0, 11.0, 11.5), (1.2, 1.6, 2.0, 2.3), (0.0, 1.0))
SMALL_DIES = ((5.5, 6.0, 7.0), (0.8, 1.1, 1.4), (0.0, 0.6))
LARGE_DIES = ((12.0, 13.0, 14.0), (2.0, 2.4, 2.8), (0.0, 1.2))

HEAD_CLEARANCE_MM = 0.1  # the interval of a head that is set closer to a limit usually crosses that limit
HEAD_STEP_MM = 0.05

ToolingSource = Iterable[tuple[Rivet | str, Die | str]] | Source
"""A table with the columns rivet and die, or such pairs."""
StackSource = Mapping[str, Joint] | Sequence[JointRow] | Source
StackLimits = Mapping[str, Mapping[str, float]]
"""The values of each stack's own limits, by id and by name."""


class Pair(NamedTuple):
    """The tooling of one gun."""

    rivet: Rivet
    die: Die

    def build_joint(self, stack: Joint) -> Joint:
        """Return the sheets and the setting of `stack`, joined with this pair."""
        return Joint(sheets=stack.sheets, rivet=self.rivet, die=self.die, setting=stack.setting)

    def as_dict(self) -> dict[str, str]:
        return {"rivet": str(self.rivet), "die": str(self.die)}

    def __str__(self) -> str:
        return f"{self.rivet} with {self.die}"


def list_default_pairs(rivets: Sequence[Rivet] = (), dies: Sequence[Die] = ()) -> list[Pair]:
    """Return every combination of `rivets` and `dies`. If either is empty, use typical tools of suitable sizes."""
    rivets = rivets or _list_typical_rivets()
    if dies:
        _check_pair_count(len(rivets) * len(dies))
        return [Pair(rivet, die) for rivet, die in product(rivets, dies)]
    _check_pair_count(len(rivets) * len(_build_dies(TYPICAL_DIES)))
    return [Pair(rivet, die) for rivet in rivets for die in _get_typical_dies(rivet)]


def _get_typical_dies(rivet: Rivet) -> tuple[Die, ...]:
    if rivet.diameter_mm < SMALL_SHANK_THRESHOLD_MM:
        return _build_dies(SMALL_DIES)
    return _build_dies(LARGE_DIES if rivet.diameter_mm > LARGE_SHANK_THRESHOLD_MM else TYPICAL_DIES)


@cache
def _build_dies(sizes: tuple[tuple[float, ...], ...]) -> tuple[Die, ...]:
    return tuple(Die(diameter_mm, depth_mm, pip_mm) for diameter_mm, depth_mm, pip_mm in product(*sizes))


def _list_typical_rivets() -> list[Rivet]:
    return [
        Rivet(style=style, diameter_mm=diameter_mm, length_mm=length_mm, hardness=hardness)
        for style, diameter_mm, lengths_mm, hardness_classes in TYPICAL_RIVETS
        for length_mm, hardness in product(lengths_mm, hardness_classes)
    ]


def load_pairs(tooling: ToolingSource, catalogue: Catalogue) -> list[Pair]:
    """Return the distinct pairs, in their original order."""
    if isinstance(tooling, str | os.PathLike | Upload):
        tooling = parse_pairs(read_tooling(tooling), catalogue)
    if not isinstance(tooling, Iterable):
        raise InputError(
            f"tooling is {tooling!r}; expected a table or a list of pairs of rivet and die",
            "invalid_tooling",
            tooling=repr(tooling),
        )
    pairs: dict[Pair, None] = {}
    for entry in tooling:
        pairs[_parse_pair(entry, catalogue)] = None
        _check_pair_count(len(pairs))
    return list(pairs)


def read_tooling(source: Source, columns: ColumnMap | None = None, encoding: str | None = None) -> list[Row]:
    return read_table(source, TOOLING_COLUMNS, columns=columns, encoding=encoding, check_column=check_tool_column)


def parse_pairs(rows: Sequence[Row], catalogue: Catalogue) -> list[Pair]:
    """Return the pairs of a tooling table. Raise `InputError` at the first invalid row."""
    pairs = []
    for row in rows:
        with row.locate_errors():
            rivet = catalogue.get_rivet(normalize_cell(row.require_text("rivet")))
            die = catalogue.get_die(normalize_cell(row.require_text("die")))
        pairs.append(Pair(rivet, die))
    return pairs


def _parse_pair(entry: object, catalogue: Catalogue) -> Pair:
    match entry:
        case (Rivet() | str() as rivet, Die() | str() as die):
            rivet = catalogue.get_rivet(rivet) if isinstance(rivet, str) else rivet
            die = catalogue.get_die(die) if isinstance(die, str) else die
            return Pair(rivet, die)
    raise InputError(f"tooling has the entry {entry!r}; expected a rivet and a die", "invalid_pair", entry=repr(entry))


def _check_pair_count(count: int) -> None:
    if count > MAX_PAIRS:
        raise InputError(
            f"{count:,} pairs of rivet and die are too many: the limit is {MAX_PAIRS:,}",
            "too_many_pairs",
            count=count,
            limit=MAX_PAIRS,
        )


@dataclass(frozen=True)
class Stack:
    """Sheets and a setting, as a joint with the default tools. Rows with the same values give equal stacks."""

    joint: Joint
    has_free_height: bool
    limits: Limits

    @staticmethod
    def from_joint(joint: Joint, has_free_height: bool, limits: Limits | None) -> "Stack":
        if limits is None:
            raise build_no_limits_error()
        return Stack(Joint(sheets=joint.sheets, setting=joint.setting), has_free_height, limits)

    def resolve_limits(self, pairs_by_shank: Mapping[float, Pair]) -> dict[float, Limits]:
        """Return the limits by shank diameter in mm, since a standard may depend on that."""
        if self.limits.standard is None:
            return dict.fromkeys(pairs_by_shank, self.limits)
        return {
            diameter_mm: self.limits.resolve_for(pair.build_joint(self.joint))
            for diameter_mm, pair in pairs_by_shank.items()
        }

    def list_settings(self, heights_mm: Sequence[float]) -> list[Joint]:
        """Return the joint at each of `heights_mm` if its height is free, and otherwise the joint alone."""
        if self.has_free_height and heights_mm:
            sheets = self.joint.sheets
            setting = self.joint.setting
            return [Joint(sheets=sheets, setting=setting, head_height_mm=height_mm) for height_mm in heights_mm]
        return [self.joint]


class StackTable(NamedTuple):
    """Both dicts are by id. Rows that share an id have their line number appended to it."""

    stacks: dict[str, Stack]
    rows: dict[str, JointRow]
    """It includes the invalid rows, and is empty unless the stacks came from a table."""


def load_stacks(
    source: StackSource, catalogue: Catalogue, limits: Limits | None, stack_limits: StackLimits
) -> StackTable:
    """A stack's limits are `limits`, overridden by those of its row, and then by its entry in `stack_limits`."""
    if isinstance(source, Mapping) and all(isinstance(joint, Joint) for joint in source.values()):
        _check_stack_ids(stack_limits, source)
        stacks = {}
        for key, joint in source.items():
            try:
                merged = override_limits(limits, stack_limits.get(key, {}))
                stacks[key] = Stack.from_joint(joint, joint.head_height_mm == 0, merged)
            except InputError as error:
                raise error.with_context(f"stack {key}", stack=str(key)) if stack_limits else error from None
        return StackTable(stacks, {})
    rows = read_joints(source, catalogue, tooling=False) if isinstance(source, str | os.PathLike | Upload) else source
    if not isinstance(rows, Sequence) or not all(isinstance(row, JointRow) for row in rows):
        raise InputError(
            f"stacks has the type {type(source).__name__} or invalid entries; expected a table's path, a table's rows, "
            "or a dict from ids to joints",
            "invalid_stacks",
            advice="read_joints returns the rows of a table",
            type=type(source).__name__,
        )
    id_counts = Counter(row.id for row in rows)
    rows_by_id = {row.id if id_counts[row.id] == 1 else f"{row.id} (line {row.line})": row for row in rows}
    _check_stack_ids(stack_limits, rows_by_id)
    if limits is None and not stack_limits and not any(row.limits for row in rows):
        raise build_no_limits_error()
    stacks = {}
    for key, row in rows_by_id.items():
        if row.joint:
            try:
                merged = override_limits(limits, {**row.limits, **stack_limits.get(key, {})})
                stacks[key] = Stack.from_joint(row.joint, "head_height_mm" in row.defaults, merged)
            except InputError as error:
                rows_by_id[key] = replace(row, joint=None, reason=error.reason)
    return StackTable(stacks, rows_by_id)


def _check_stack_ids(stack_limits: Mapping[str, object], stacks: Mapping[str, object]) -> None:
    for key in stack_limits.keys() - stacks.keys():
        raise InputError(f"there are limits for {key!r}, but no stack has that id", "unknown_stack_id", id=str(key))


def list_head_heights(limits: Iterable[Limits], trained_range_mm: Interval, max_count: int) -> list[float]:
    """Return up to `max_count` round heights across the ranges of all `limits`, or none if they give no range."""
    ranges_mm = [each.get_bounds().get("head_height_mm", (-np.inf, np.inf)) for each in limits]
    ranges_mm = [(low, high) for low, high in ranges_mm if high - low < np.inf]
    if not ranges_mm:
        return []
    minimum_mm = min(low for low, _ in ranges_mm)
    maximum_mm = max(high for _, high in ranges_mm)
    trained_low, trained_high = trained_range_mm
    middle = (minimum_mm + maximum_mm) / 2
    lowest = max(min(minimum_mm + HEAD_CLEARANCE_MM, middle), trained_low)
    highest = min(max(maximum_mm - HEAD_CLEARANCE_MM, middle), trained_high)
    steps = np.arange(np.ceil(lowest / HEAD_STEP_MM - 1e-6), np.floor(highest / HEAD_STEP_MM + 1e-6) + 1)
    if not len(steps):
        return [round(min(max(middle, trained_low), trained_high), 3)]
    chosen_steps = np.unique(np.rint(np.linspace(steps[0], steps[-1], max_count)))
    return [round(step * HEAD_STEP_MM, 3) + 0.0 for step in chosen_steps.tolist()]  # + 0.0 turns -0.0 into 0.0
