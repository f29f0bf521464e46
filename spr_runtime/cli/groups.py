"""Options that several commands share, declared once.

A parameter of type `Annotated[Value, OptionGroup(...)]` represents all the options of the group. `expand_option_groups`
exposes those options to typer, and passes the command the `Value` that the group builds from them.
"""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from spr_runtime.quantities import UNITS

KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY


@dataclass(frozen=True, eq=False)
class OptionGroup:
    options: Sequence[inspect.Parameter]
    build: Callable[..., Any]

    @staticmethod
    def from_signature(build: Callable[..., Any]) -> "OptionGroup":
        """Return the group whose options are the parameters of `build`."""
        return OptionGroup(list(inspect.signature(build).parameters.values()), build)


def format_option_name(name: str) -> str:
    """Return the option for a parameter name, without its unit: --max-force for max_force_kn."""
    *words, last = name.split("_")
    return "--" + "-".join(words if last in UNITS else [*words, last])


def create_option(name: str, value_type: Any, description: str, metavar: str | None = None) -> inspect.Parameter:
    """Create an option that defaults to None. If `name` ends in a unit, that unit is its metavar."""
    unit = name.rpartition("_")[2]
    metavar = unit.upper() if unit in UNITS else metavar
    typer_option = typer.Option(format_option_name(name), metavar=metavar, help=description, show_default=False)
    return inspect.Parameter(name, KEYWORD_ONLY, default=None, annotation=Annotated[value_type | None, typer_option])


def expand_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    groups: dict[str, OptionGroup] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        group = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(group, OptionGroup):
            groups[name] = group
        parameters += group.options if isinstance(group, OptionGroup) else [parameter]

    @wraps(command)
    def wrapper(**arguments: Any) -> None:
        group_values = {}
        for name, group in groups.items():
            group_values[name] = group.build(**{option.name: arguments.pop(option.name) for option in group.options})
        command(**arguments, **group_values)

    signature = inspect.Signature([parameter.replace(kind=KEYWORD_ONLY) for parameter in parameters])
    wrapper.__signature__ = signature  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
