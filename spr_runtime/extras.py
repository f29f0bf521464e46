"""The optional dependencies, and the error that names the extra to install."""

from importlib.util import find_spec

from spr_runtime.errors import SprError

EXTRA_MODULES = {
    "tools": ("typer", "rich", "PIL", "jinja2", "openpyxl", "charset_normalizer", "ezdxf"),
    "serve": ("fastapi", "uvicorn", "prometheus_client"),
    "opcua": ("asyncua", "cryptography"),
}
"""The top-level modules that each extra in pyproject.toml installs."""


class MissingExtraError(SprError, ImportError):
    """A feature needs an optional dependency that is not installed."""


def require_extra(extra: str, feature: str) -> None:
    """Raise `MissingExtraError` unless all modules of `extra` are installed. It imports none of them."""
    if module := _find_missing_module(extra):
        command = f'pip install ".[{extra}]"'
        text = f"{feature} needs the extra {extra} ({module} is missing): in the project's directory run {command}"
        raise MissingExtraError(text, "missing_extra", extra=extra, module=module)


def _find_missing_module(extra: str) -> str | None:
    return next((module for module in EXTRA_MODULES[extra] if find_spec(module) is None), None)


def exit_without_extra(extra: str, command: str) -> None:
    """As `require_extra`, for a command: print the error without a traceback, and exit with status 1."""
    try:
        require_extra(extra, command)
    except MissingExtraError as error:
        raise SystemExit(f"error: {error}") from error
