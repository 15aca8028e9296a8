"""Small git repositories, and `warplens diff` in this process."""

import subprocess
from pathlib import Path

from tests.kernels import write
from tests.support import program
from warplens.commands import diff
from warplens.commands.context import Context
from warplens.commands.options import read_options


def git(folder, *words):
    settings = ["user.name=test", "user.email=test@example.com", "protocol.file.allow=always", "commit.gpgsign=false"]
    command = [program("git"), *(word for each in settings for word in ("-c", each)), *map(str, words)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder, files):
    """A file that is None is removed."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    if not Path(folder, ".git").exists():
        git(folder, "init", "-q", "-b", "main")
    for name in (name for name, text in files.items() if text is None):
        Path(folder, name).unlink()
    if written := {name: text for name, text in files.items() if text is not None}:
        write(folder, written)
    git(folder, "add", "-A")
    git(folder, "commit", "-q", "--allow-empty", "-m", "change")
    return Path(folder)


def compared(folder, old=None, new=None, **options):
    context = Context(Path(folder))
    given = {key: value for key, value in {"old": old, "new": new, **options}.items() if value}
    return diff.to_json(diff.run(read_options(given, diff.OPTIONS), context), context)


def outcomes(report):
    """Of a comparison that nothing stood in the way of."""
    assert not report["diagnostics"]
    found = {each["kernel"]: each["status"] for each in report["kernels"]}
    assert len(found) == len(report["kernels"])
    return found
