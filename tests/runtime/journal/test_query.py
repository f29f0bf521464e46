import random
import time
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runtime.journal.helpers import START_TIME, add_entry, list_ids

import spr_runtime as spr
from spr_runtime.journal.query import parse_time

RECIPES = ["rail", "door"]
VERDICTS = ["OK", "NOT_OK"]
METADATA_VALUES = {"gun": ["G1", "G2", "' OR 1 --"], "body": [1, 2], "recipe": ["rail", "x"]}
TIMES = st.none() | st.integers(0, 9).map(lambda hour: START_TIME + timedelta(hours=hour))


@pytest.fixture(scope="module")
def filled_journal(tmp_path_factory):
    """A journal whose times are out of order, as after a correction of the clock."""
    choose = random.Random(0).choice
    with spr.Journal(tmp_path_factory.mktemp("journal") / "line.sqlite") as journal:
        for index in range(80):
            metadata = {name: choose(values) for name, values in METADATA_VALUES.items()}
            add_entry(journal, str(index), choose(RECIPES), choose(VERDICTS), metadata, choose(range(9)))
        yield journal


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.builds(
        spr.JournalQuery,
        recipe=st.sampled_from([None, *RECIPES]),
        verdict=st.sampled_from([None, *VERDICTS]),
        since=TIMES,
        before=TIMES,
        metadata=st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in METADATA_VALUES.items()}),
        after_sequence=st.none() | st.integers(0, 80),
        newest_first=st.booleans(),
    )
)
def test_query_equals_linear_search(filled_journal, query):
    def is_match(entry):
        judged_at = datetime.fromisoformat(entry.record["judged_at"])
        direction = -1 if query.newest_first else 1
        return (
            query.recipe in (None, entry.recipe)
            and query.verdict in (None, entry.verdict)
            and (query.since is None or judged_at >= query.since)
            and (query.before is None or judged_at < query.before)
            and query.metadata.items() <= entry.record["metadata"].items()
            and (query.after_sequence is None or direction * (entry.sequence - query.after_sequence) > 0)
        )

    expected = [entry.id for entry in filled_journal.find_entries() if is_match(entry)]
    assert list_ids(filled_journal, query) == (expected[::-1] if query.newest_first else expected)


def test_metadata_matches_its_text(journal):
    add_entry(journal, "a", metadata={"body": 4711, "rework": True})
    assert list_ids(journal, spr.JournalQuery(metadata={"body": "4711", "rework": "true"})) == ["a"]


@pytest.mark.parametrize("value", [None, [1], {}])
def test_unsearchable_metadata_is_refused(journal, value):
    with pytest.raises(spr.InputError, match="gun"):
        list_ids(journal, spr.JournalQuery(metadata={"gun": value}))


@pytest.mark.parametrize("text", ["2027-01-04T06:00Z", "2027-01-04T07:00+01:00", "2027-01-04T07:00:00.0 01:00"])
def test_parse_time_reads_time_zone(text):
    assert parse_time(text) == START_TIME


@pytest.mark.parametrize("text", ["2027-01-04", "2027-01-04 00:00"])
def test_parse_time_assumes_local_time(text):
    assert parse_time(text) == datetime.fromtimestamp(time.mktime((2027, 1, 4, 0, 0, 0, 0, 0, -1)), UTC)


@pytest.mark.parametrize("text", ["", "2027", "04.01.2027", "0001-01-01T00:00+05:00"])
def test_parse_time_rejects_other_text(text):
    with pytest.raises(spr.InputError, match="expected a time"):
        parse_time(text)
