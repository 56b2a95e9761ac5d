"""Each command's options, from the parser that runs it."""

import html

import typer

from roboreel._cli import train
from roboreel._cli.app import app


def sections(command=None, name="roboreel"):
    command = command or typer.main.get_command(app)
    if inner := getattr(command, "commands", None):
        for word, each in inner.items():
            yield from sections(each, f"{name} {word}")
        return
    yield f"## {name}\n\n{command.help}\n"
    if name == "roboreel train":  # It hands its options on to LeRobot, so it has no parser here.
        yield f"```text\n{train._HELP.rstrip().removesuffix(':')}.\n```\n"
        return
    context = typer.Context(command)
    if rows := [_row(*row) for each in command.params if (row := each.get_help_record(context))]:
        yield "\n".join(["| option | meaning |", "|---|---|", *rows, ""])


def _row(names, meaning):
    cells = f"<code>{html.escape(names)}</code>", html.escape(meaning)
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "&#124;") for cell in cells) + " |"
