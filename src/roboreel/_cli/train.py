"""roboreel train"""

from __future__ import annotations

import typer

from roboreel._cli import interrupts, terminal
from roboreel._cli.outputs import output_folder
from roboreel._core.errors import UsageError

CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}

_HELP = """\
Usage: roboreel train -c CONFIG [--ori] [--LEROBOT.SETTING=VALUE ...]

  -c, --config FILE      LeRobot's settings, with optional mcap:, roboreel: and env: sections.
  --mcap.KEY=VALUE       Override the mapping.
  --roboreel.KEY=VALUE   Override the roboreel: section, such as image_size.
  -e, --exclude KEY...   Top-level keys of the file that are not LeRobot's.
  --ori                  Use LeRobot's own dataset class.

Any other option is LeRobot's, and wins over the file:
"""


def train(context: typer.Context) -> None:
    """Run LeRobot's trainer on any source."""
    from roboreel._integrations.lerobot.arguments import parse_arguments

    if not context.args:
        raise UsageError(
            'Give a config: roboreel train -c config.yaml. "roboreel train -h" lists the options.'
        )
    arguments = parse_arguments(context.args)
    if arguments.wants_help:
        print(_HELP, flush=True)

    from roboreel._integrations.lerobot.train import train as run

    if (output := arguments.flags.get("output_dir")) not in (None, "null"):
        output_folder(output)
    interrupts.shield_workers()
    try:
        run(arguments, terminal.progress)
    except UsageError as error:
        if not arguments.wants_help:
            raise
        terminal.note(str(error))
