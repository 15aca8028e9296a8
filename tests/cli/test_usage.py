"""Help and usage errors, for every command that there is."""

import pkgutil
from importlib import import_module

import pytest

from warplens import cli
from warplens.cli.main import SUBCOMMANDS, main


def exit_of(words, capsys):
    with pytest.raises(SystemExit) as ended:
        main(words)
    return ended.value.code, *capsys.readouterr()


def test_the_help_lists_every_command(capsys):
    modules = [each.name for each in pkgutil.iter_modules(cli.__path__)]
    assert {name for name in modules if hasattr(import_module(f"warplens.cli.{name}"), "add_arguments")} == {
        *SUBCOMMANDS
    }
    status, shown, _ = exit_of(["--help"], capsys)
    assert status == 0 and all(f"\n    {name}" in shown for name in SUBCOMMANDS)


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_help(name, capsys):
    status, shown, errors = exit_of([name, "--help"], capsys)
    assert (status, errors) == (0, "")
    assert shown.startswith(f"usage: warplens {name} ") and "%%" not in shown


@pytest.mark.parametrize("name", SUBCOMMANDS)
def test_usage_error(name, capsys):
    status, shown, errors = exit_of([name, "a.cu", "--no-such-option"], capsys)
    assert (status, shown) == (2, "")
    assert errors.startswith(f"usage: warplens {name} ") and "--no-such-option" in errors.splitlines()[-1]
