"""The program, and its exit status: 0 for success, 2 for bad input, 1 for anything else."""

import atexit
import errno
import gc
import sys
from pathlib import Path

import typer

from components.errors import BadInput
from orchestrator.cli.doctor import doctor
from orchestrator.cli.export import export
from orchestrator.cli.init import init
from orchestrator.cli.inspect import inspect
from orchestrator.cli.plan import plan
from orchestrator.cli.predict import predict
from orchestrator.cli.prepare import prepare
from orchestrator.cli.register import register
from orchestrator.cli.report import report
from orchestrator.cli.run import run
from orchestrator.cli.store import commands as store_commands
from orchestrator.cli.ui import ui
from orchestrator.masking import Screened, masked

# What typer turns Ctrl-C into.
INTERRUPTED = 130

app = typer.Typer(
    help="Teach a 3D point-cloud segmentor new classes from a few examples or from names, and search the settings.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (run, plan, report, ui, export, predict, register, prepare, inspect, init, doctor):
    app.command()(command)
app.add_typer(store_commands, name="store")


def main() -> None:
    # As under `python -m`, a part of the user's own can lie in the current folder.
    sys.path.append(str(Path.cwd()))
    # Python would search every object of torch, Ray and MLflow for garbage, several times, as it ends.
    atexit.register(gc.freeze)
    sys.stderr = Screened(sys.stderr, masked)
    try:
        app()
    except BadInput as error:
        _end(f"Error: {error}", 2)
    except OSError as error:
        _end(f"Error: {error}", 2 if error.errno == errno.ENAMETOOLONG else 1)
    except SystemExit as ending:
        if ending.code != INTERRUPTED:
            raise
        if sys.argv[1:2] == ["predict"]:
            _end("Interrupted. The outputs that were written are complete.", 1)
        _end("Interrupted. Finished steps are stored, and the same command goes on from them.", 1)


def _end(message: str, status: int) -> None:
    print(message, file=sys.stderr)
    sys.exit(status)
