"""Tests and collectives in the editor: where they run, and each result as soon as it is known."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType

from warplens.commands import collectives, test
from warplens.commands.context import Context
from warplens.commands.options import read_options
from warplens.commands.run_report import RunHooks, RunReport, failure_of, result_json
from warplens.lsp.editor import Token
from warplens.lsp.session import Session
from warplens.project.files import is_header
from warplens.project.settings import FILE_NAME, find_settings
from warplens.runs.results import TestResult
from warplens.runs.selection import Agenda
from warplens.structs import Keyed

TEST_RESULT = "warplens/testResult"
TEST_STATE = "warplens/testState"


class _Test(Keyed, frozen=True):
    """The producer of one test's diagnostic, so that running one test again leaves the others' failures on show."""

    is_builtin: bool
    folder: Path
    suite: str
    id: str
    ranks: int | None
    result: TestResult

    @property
    def key(self) -> object:
        return self.is_builtin, self.folder, self.suite, self.id, self.ranks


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
    project = is_builtin, context.folder

    def producer(result: TestResult) -> _Test:
        return _Test(*project, result.suite, result.test.id, result.ranks, result)

    def forget(is_gone: Callable[[_Test], bool]) -> None:
        with session.lock:
            session.diagnostics.drop(
                lambda each: isinstance(each, _Test) and (each.is_builtin, each.folder) == project and is_gone(each)
            )

    def announce(state: str, entries: Iterable[TestResult]) -> None:
        tests = [result_json(each, context) for each in entries]
        session.editor.notify(TEST_STATE, {"token": token, "state": state, "tests": tests})

    def planned(agenda: Agenda) -> None:
        if not is_listing:
            forget(lambda each: agenda.outdates(each.result))
            announce("queued", map(agenda.entry, agenda.tests))

    def finished(result: TestResult) -> None:
        session.editor.notify(TEST_RESULT, {"token": token, "test": result_json(result, context)})
        if not is_listing:
            with session.lock:
                session.diagnostics.put(producer(result), filter(None, [failure_of(result)]), {})

    command: ModuleType = collectives if is_builtin else test
    hooks = RunHooks(finished, planned, lambda entry: announce("running", [entry]))
    report: RunReport = command.run(read_options(arguments, command.OPTIONS), context, hooks)
    if arguments.keys() <= {"list"}:
        # Suites and numbers of ranks may be gone too. The tests of TUNE kernels are listed, but run only if named.
        found = set(map(producer, report.results))
        forget(lambda each: each not in found and (is_listing or each.result.kind != "tuning"))
    return report


def _holds_tests(path: Path, given: Mapping[str, object]) -> bool:
    """If not, it only says which project's suites are meant."""
    if given.get("kind") == "tuning":
        return False
    if os.path.isdir(path):
        return not given.get("list") and not find_settings(path).suites
    return os.path.exists(path) and path.suffix != ".cu" and not is_header(path) and path.name != FILE_NAME
