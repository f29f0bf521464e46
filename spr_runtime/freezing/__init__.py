"""The entry point through which PyInstaller finds this package's hook."""

from pathlib import Path


def get_hook_directories() -> list[str]:
    return [str(Path(__file__).parent)]
