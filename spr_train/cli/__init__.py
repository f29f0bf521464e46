"""The `spr-train` command: argument parsing, output and exit status."""

import sys


def main() -> None:
    try:
        from spr_runtime.cli.common import run_app
        from spr_train.cli.app import app

        run_app(app)
    except ModuleNotFoundError as error:
        sys.exit(f'error: {error}; spr-train needs its extra: pip install ".[cpu,train]"')
