"""The entry point. A command is a module in `commands` that defines its flags' `SECTIONS` and `run(flags)`.

A command's module imports JAX and pandas only inside functions, after the checks that need neither.
"""

import gc
import importlib
import pkgutil
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn

from scholar_jax.cli import cache, commands
from scholar_jax.cli.errors import run_with_error_reporting
from scholar_jax.cli.flags import Flags, format_help
from scholar_jax.io.names import find_column

COMMANDS = tuple(module.name for module in pkgutil.iter_modules(commands.__path__))
_GC_THRESHOLD = 200_000  # allocations; at the default, collections take a fifth of the time of imports
_HELP_FLAGS = {"--help", "-help", "-h", "--helpfull", "--helpshort"}


def _import_command(command: str) -> ModuleType:
    return importlib.import_module(f"scholar_jax.cli.commands.{find_column(COMMANDS, command, 'command')}")


def _dispatch(arguments: Sequence[str]) -> None:
    if not arguments or arguments[0] in {*_HELP_FLAGS, "help"}:
        print("usage: scholar-jax <command> [--help] [--flag=value ...]\n")
        for name in COMMANDS:
            print(f"  {name:10}{str(_import_command(name).__doc__).splitlines()[0]}")
    elif arguments[0] == "--version":
        from importlib.metadata import version

        print(version("scholar-jax"))
    elif _HELP_FLAGS.intersection(arguments):
        command = _import_command(arguments[0])
        print(f"usage: scholar-jax {arguments[0]} [--flag=value ...]\n\n{command.__doc__}")
        print(format_help(command.SECTIONS))
    else:
        command = _import_command(arguments[0])
        command.run(Flags.parse(command.SECTIONS, arguments[1:]))


def run(arguments: Sequence[str]) -> int:
    """Run a command in this process and return its exit status. `arguments` is its name followed by its flags."""
    return run_with_error_reporting(lambda: _dispatch(arguments))


def main(*command: str) -> NoReturn:
    """Run `sys.argv` and exit. `command` is the command's name, if `sys.argv` does not include it."""
    gc.set_threshold(_GC_THRESHOLD)
    cache.enable_compilation_cache()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # for non-Unicode consoles
    status = run([*command, *sys.argv[1:]])
    gc.freeze()  # the interpreter would otherwise traverse every object several times as it exits
    sys.exit(status)
