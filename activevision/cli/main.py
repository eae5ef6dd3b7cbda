"""The `activevision` entry point: subcommand dispatch, process setup, and the mapping of errors to exit statuses."""

import io
import logging
import os
import sys
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from activevision.cli import signals
from activevision.cli.compile_progress import show_compile_progress
from activevision.cli.startup import limit_library_threads
from activevision.errors import ActiveVisionError, OutputPipeClosedError
from activevision.sources.urls import redact_url, remove_head_password

# Each is a module of `activevision.cli.commands`. `--help` lists them in this order.
COMMANDS = (
    *("demo", "live", "replay", "detect"),
    *("devices", "calibrate", "head", "simulate"),
    *("label", "train", "evaluate", "inspect", "reproduce"),
)

_IMPORT_ERROR_MESSAGE = """Error: a dependency cannot be loaded ({}). Install activevision again.
If libGL or libglib is missing, the desktop build of OpenCV has replaced the headless one. Restore that with:
  pip uninstall -y opencv-python opencv-contrib-python && pip install --force-reinstall opencv-python-headless"""


class _LazyGroup(click.Group):
    """A command group that imports only the requested subcommand."""

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS:  # click suggests spellings only among registered commands
            for name in get_close_matches(args[0], COMMANDS):
                self.add_command(click.Command(name))
        return super().resolve_command(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = import_module(f"activevision.cli.commands.{cmd_name}").command
        command.name = cmd_name
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="activevision")
def group() -> None:
    """Find and follow eyes, in an image or with a pan-tilt head. Start with `activevision demo`."""


def main() -> None:
    """Set up the process's threads, streams, logging and signal handlers, run `sys.argv`, and exit."""
    limit_library_threads()
    for stream_name in ("stdout", "stderr"):
        if getattr(sys, stream_name) is None:  # the parent process closed it
            setattr(sys, stream_name, Path(os.devnull).open("w"))  # noqa: SIM115
    logging.basicConfig(format="%(message)s")
    logging.getLogger("activevision").setLevel(logging.INFO)
    show_compile_progress(sys.stderr)
    signals.install_handlers()
    sys.exit(execute())


def _remove_passwords(message: str, arguments: list[str]) -> str:
    """Return `message` without the password of any ONVIF head in `arguments`, as when one is given as a path."""
    for argument in arguments:
        message = message.replace(argument, remove_head_password(argument))
    return message


def execute(arguments: list[str] | None = None) -> int:
    """Run a command line, by default `sys.argv`, and return its exit status. Expected errors print no traceback."""
    try:
        exit_status = group.main(arguments, prog_name="activevision", standalone_mode=False)
    except click.ClickException as error:
        error.show(message := io.StringIO())
        click.echo("\n".join(map(redact_url, message.getvalue().splitlines())), err=True)
        return error.exit_code
    except OutputPipeClosedError:
        return 0
    except (ActiveVisionError, OSError) as error:
        click.echo(f"Error: {_remove_passwords(str(error), arguments or sys.argv[1:])}", err=True)
        return 1
    except signals.Interrupted as interruption:
        return 128 + interruption.signal_number
    except ImportError as error:
        click.echo(_IMPORT_ERROR_MESSAGE.format(error), err=True)
        return 1
    except click.Abort:
        return 1
    return exit_status if isinstance(exit_status, int) else 0
