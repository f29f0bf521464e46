"""The option that extends the result values of a lab's table."""

from typing import Annotated

import typer

from spr_runtime.cli.groups import OptionGroup
from spr_runtime.errors import InputError

ResultOption = Annotated[
    list[str] | None,
    typer.Option("--result", metavar="VALUE=OK|NOK", help="Read your result VALUE as OK or NOK. May be repeated."),
]


def parse_result_options(result: ResultOption = None) -> dict[str, str]:
    """Convert the values of --result to the `results` argument of the lab's functions."""
    results: dict[str, str] = {}
    for pair in result or ():
        value, _, meaning = (part.strip() for part in pair.rpartition("="))
        if not value or meaning.upper() not in ("OK", "NOK"):
            text = f'--result needs VALUE=OK or VALUE=NOK, such as "KO=NOK", not {pair!r}'
            raise InputError(text, "invalid_result_option", value=pair)
        if results.setdefault(value, meaning.upper()) != meaning.upper():
            raise InputError(f"--result gives {value!r} as both OK and NOK", "conflicting_result_options", value=value)
    return results


LabResults = Annotated[dict[str, str], OptionGroup.from_signature(parse_result_options)]
