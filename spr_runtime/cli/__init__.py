"""The `spr` command: argument parsing, printing and exit status."""

import atexit
import gc
import sys
from importlib import import_module

from spr_runtime.extras import exit_without_extra

COMMANDS = (
    "predict",
    "select",
    "window",
    "capability",
    "optimize",
    "teach",
    "monitor",
    "serve",
    "journal",
    "measure",
    "inspect",
    "calibrate",
    "materials",
    "doctor",
)
"""Each command is the function of that name in the module of that name."""


def main() -> None:
    if getattr(sys, "frozen", False):  # a worker process of a frozen program starts here too
        import multiprocessing

        multiprocessing.freeze_support()
    exit_without_extra("tools", "spr")
    from spr_runtime.cli.common import create_app, run_app

    app = create_app("Predict and measure the cross-section of a self-piercing riveted joint.")
    requested = [name for name in COMMANDS if name in sys.argv[1:2]]
    atexit.register(gc.freeze)  # skips a full garbage collection at exit
    gc.disable()  # imports allocate many objects, but create no garbage
    for name in requested or COMMANDS:  # importing only the requested command shortens start-up
        app.command()(getattr(import_module(f"{__name__}.{name}"), name))
    gc.enable()
    run_app(app)
