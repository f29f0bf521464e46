import os

import pytest

# On busy cores torch's threads wait for each other, and a tiny training takes six times as long as on one.
os.environ.setdefault("OMP_NUM_THREADS", "1")

pytest.register_assert_rewrite("runtime.helpers", "runtime.section.synthetic_joint", "runtime.section.label_images")

TARGET_PROPERTY = "accuracy_target"


@pytest.fixture
def report_target(record_property):
    """A function that lists an accuracy target as met or missed in the terminal summary."""
    # Properties of a test's report also reach the summary from xdist workers.
    return lambda is_met, text: record_property(TARGET_PROPERTY, f"{'met' if is_met else 'MISSED':8}{text}")


def pytest_terminal_summary(terminalreporter):
    reports = terminalreporter.getreports("passed") + terminalreporter.getreports("failed")
    lines = [value for report in reports for name, value in report.user_properties if name == TARGET_PROPERTY]
    if lines:
        terminalreporter.section("accuracy targets of the shipped models")
        for line in sorted(lines):
            terminalreporter.line(line)
