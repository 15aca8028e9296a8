"""Tests and collectives in the editor: where they run, and each result as soon as it is known."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from warplens.commands import collectives, test
from warplens.commands.context import Context
from warplens.commands.options import read_options
from warplens.commands.run_report import RunReport, failure_of, result_json
from warplens.lsp.editor import Token
from warplens.lsp.session import Session
from warplens.project.files import is_header
from warplens.project.settings import FILE_NAME, find_settings
from warplens.runs.results import TestResult

TEST_RESULT = "warplens/testResult"


@dataclass(frozen=True, slots=True)
class _Test:
    """The producer of one test's diagnostic, so that running one test again leaves the others' failures on show."""

    is_builtin: bool
    folder: Path
    suite: str
    id: str
    ranks: int | None


def run(
    session: Session,
    is_builtin: bool,
    path: Path | None,
    given: Mapping[str, object],
    context: Context,
    token: Token | None,
) -> RunReport:
    """`is_builtin` runs our own collectives in place of the project's suites."""
    arguments, is_listing = dict(given), bool(given.get("list"))
    if not is_builtin and path and "paths" not in given and _holds_tests(path, given):
        arguments["paths"] = [str(path)]
    ran: set[_Test] = set()

    def finished(result: TestResult) -> None:
        session.editor.notify(TEST_RESULT, {"token": token, "test": result_json(result, context)})
        if not is_listing:
            ran.add(producer := _Test(is_builtin, context.folder, result.suite, result.test.id, result.ranks))
            with session.lock:
                session.diagnostics.put(producer, filter(None, [failure_of(result)]), {})

    command: ModuleType = collectives if is_builtin else test
    report: RunReport = command.run(read_options(arguments, command.OPTIONS), context, finished)
    suites = {each.suite for each in ran}

    def is_gone(producer: Hashable) -> bool:
        """A test that the whole run no longer has, or the fault of a suite that has run since."""
        return (
            isinstance(producer, _Test)
            and (producer.is_builtin, producer.folder) == (is_builtin, context.folder)
            and producer not in ran
            and (not arguments or (producer.id == producer.suite and producer.suite in suites))
        )

    with session.lock:
        session.diagnostics.drop(is_gone)
    return report


def _holds_tests(path: Path, given: Mapping[str, object]) -> bool:
    """If not, it only says which project's suites are meant."""
    if given.get("kind") == "tuning":
        return False
    if os.path.isdir(path):
        return not given.get("list") and not find_settings(path).suites
    return os.path.exists(path) and path.suffix != ".cu" and not is_header(path) and path.name != FILE_NAME
