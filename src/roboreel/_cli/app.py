"""The list of commands, and how errors and warnings reach the terminal."""

from __future__ import annotations

import itertools
import logging
import sys
import warnings
from typing import Any

import typer

from roboreel import __version__
from roboreel._cli import (
    bench,
    cache,
    check,
    convert,
    demo,
    inspect,
    interrupts,
    options,
    poses,
    sample,
    stats,
    terminal,
    train,
    view,
)
from roboreel._core.errors import LEAVE_OUT, DataError, RoboreelError, UsageError, leave_out_with
from roboreel._core.memory_errors import memory_error

_MANY_VALUED = {"poses": ("--keys", "--targets"), "sample": ("--cameras",)}

_LEAVING_OUT = {"convert": "--drop", "train": "--dataset.episodes"}

app = typer.Typer(
    help="Training batches from LeRobot, MCAP, ROS bags, HDF5, Zarr and RLDS, read in place.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    demo.demo,
    inspect.inspect,
    sample.sample,
    stats.stats,
    check.check,
    convert.convert,
    poses.poses,
    view.view,
    bench.bench,
):
    app.command(cls=options.Command)(command)
app.command(context_settings=train.CONTEXT)(train.train)
app.add_typer(cache.app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"roboreel {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    pass


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        terminal.note(record.getMessage(), "warning" if record.levelno >= logging.WARNING else "")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    terminal.note(str(message), "warning")


def _spread(words: list[str]) -> list[str]:
    """`--keys a b` as `--keys a --keys b`, which is the form that the parser takes."""
    spread, option = [], None
    for previous, word in itertools.pairwise(["", *words]):
        if word.startswith("-"):
            option = word if word in _MANY_VALUED.get(words[0], ()) else None
        elif option and previous != option:
            spread.append(option)
        spread.append(word)
    return spread


def _message(error: RoboreelError) -> str:
    """A remedy that names a Python argument names this command's option instead."""
    if not isinstance(error, DataError) or error.remedy != LEAVE_OUT:
        return str(error)
    command = next(iter(sys.argv[1:]), "")
    option = _LEAVING_OUT.get(command, "--episodes (in a config, exclude_episodes)")
    return f"{error.problem} {leave_out_with(option)}"


def run(words: list[str]) -> None:
    warnings.showwarning = _show_warning
    log = logging.getLogger("roboreel")
    log.setLevel(logging.INFO)
    log.handlers, log.propagate = [_Notes()], False
    try:
        app(_spread(words), prog_name="roboreel")
    except RoboreelError as error:
        if interrupts.was_pressed() or memory_error(error):
            raise
        terminal.note(_message(error), "error")
        sys.exit(2 if isinstance(error, UsageError) else 1)
