"""The nbocl command. Each subcommand has a module of its own."""

import sys
import warnings
from importlib.metadata import version
from typing import Annotated

import typer

from ..io.files import describe_failure
from ..model.errors import Error, host_memory_error
from .bench import bench
from .devices import devices
from .free_energy import free_energy as free_energy_command
from .options import join_number_lists
from .prepare import prepare as prepare_command
from .rerun import rerun as rerun_command
from .rerun import with_default_selection
from .run import run as run_command
from .summary import summary
from .validate import validate

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
WORKFLOWS = prepare_command, run_command, free_energy_command, rerun_command
for command in (*WORKFLOWS, summary, validate, bench, devices):
    app.command()(command)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"nbocl {version('nbocl')}")
        raise typer.Exit


@app.callback()
def overview(
    _: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Nonbonded forces of molecular dynamics on any OpenCL device. Units are nm, ps, kJ/mol, e and K."""


def main(arguments: list[str] | None = None) -> None:
    """Run the command line. A failure that the user can act on is one message and exit status 1."""
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"  # from the file readers
    words = sys.argv[1:] if arguments is None else arguments
    try:
        app(with_default_selection(join_number_lists(words)), prog_name="nbocl")
    except Error as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: {host_memory_error(error)}")
    except OSError as error:
        sys.exit(f"error: {describe_failure(error)}")
