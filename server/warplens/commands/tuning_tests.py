"""The tuning tests of `warplens test`: one `tune --verify` for each row of the project's TUNE kernels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, filterfalse
from pathlib import Path

from msgspec import Struct

from warplens.analysis.inputs import Request, load
from warplens.commands import tune
from warplens.commands.context import Context
from warplens.commands.run_report import RunReport
from warplens.commands.tune_devices import local_gpus, stand_in
from warplens.devices import Device
from warplens.lazy import cached_property
from warplens.model import Code, Diagnostic, UserError
from warplens.project.files import cuda_files
from warplens.project.stamps import read_limited
from warplens.runs.results import Place, Test, TestResult, TestVerdict
from warplens.runs.selection import Agenda, Selection
from warplens.source.table import Kind
from warplens.source.text import MAX_SOURCE_BYTES, Unreadable
from warplens.source.tuning.space import LineError
from warplens.structs import replace
from warplens.tune.planning import file_key, rows_of
from warplens.tune.results import Row, RowKey
from warplens.tune.store import store_path
from warplens.tune.tuner import TuneAction, Wishes

KIND = "tuning"


def run_tuning_tests(
    paths: Iterable[Path], report: RunReport, selection: Selection, pretended: Sequence[Device] | None
) -> None:
    """Those of these files, and of the files below these folders. Under --list, they are only listed."""
    tests = _TuningTests(report, selection, pretended)
    for path in _tuned_files(paths, report.context):
        tests.run(path)


def _tuned_files(paths: Iterable[Path], context: Context) -> Iterator[Path]:
    found = (filterfalse(context.excludes, cuda_files(each)) if each.is_dir() else [each] for each in paths)
    for path in dict.fromkeys(chain.from_iterable(found)):
        try:
            if "TUNE" in context.texts.get(path, "") or b"TUNE" in read_limited(path, MAX_SOURCE_BYTES).replace(
                b"\0", b""
            ):
                yield path
        except OSError:
            if os.path.isfile(path):  # It may hold some, so it must be reported.
                yield path


class _TuningTests(Struct, dict=True):
    report: RunReport
    selection: Selection
    pretended: Sequence[Device] | None

    @cached_property
    def _gpus(self) -> list[Device]:
        if self.pretended is None:
            return local_gpus(self.report.context)
        return [each for each in self.pretended if each.vendor == "nvidia"]

    def run(self, path: Path) -> None:
        context = self.report.context
        suite = context.shown(path)
        try:
            tests, errors = self._collect(path, suite)
        except Unreadable as problem:
            self._finish(suite, Test(suite, suite, Place(path, 1)), TestVerdict("failed", str(problem)))
            return
        selection = replace(self.selection, ids=frozenset()) if suite in self.selection.ids else self.selection
        tests = {key: test for key, test in tests.items() if selection.wants(test)}
        self.report.planned(agenda := Agenda(suite, KIND, None, tuple(tests.values()), selection))
        self._fail_file(path, suite, errors)
        if tests and self._gpus and not self.report.listing:
            self._verify(path, agenda, tests)
            return
        for test in tests.values():
            self._finish(
                suite, test, TestVerdict("listed") if self._gpus else TestVerdict("skipped", "needs an NVIDIA GPU")
            )

    def _collect(self, path: Path, suite: str) -> tuple[dict[RowKey, Test], list[Diagnostic]]:
        document = load(Request(path, self.report.context.texts.get(path)))
        errors: list[Diagnostic] = []
        tests: dict[RowKey, Test] = {}
        for instance in tune.sound_instances(document, (), errors) if document.of_kind(Kind.TUNE) else ():
            try:
                rows = rows_of(instance, (self._gpus or [stand_in(())])[0], file_key(path, store_path(path)))
            except LineError as error:
                errors.append(document.error(error.directive.span, Code.BAD_DIRECTIVE, str(error)))
                continue
            tests |= {row.key: Test(f"{suite}::{row.key.title}", row.key.title, Place(path, row.line)) for row in rows}
        return tests, [each for each in errors if each.code != Code.NOTHING_TUNED]

    def _fail_file(self, path: Path, suite: str, errors: Sequence[Diagnostic]) -> None:
        """Mistakes need no GPU to fail, and would otherwise hide their kernel's tests."""
        whole = Test(suite, suite, Place(path, 1))
        if errors and self.selection.may_hide(whole):
            details = "\n".join(f"{each.path.name}:{each.span.line}: {each.message}" for each in errors)
            place = Place(errors[0].path, errors[0].span.line)
            self.report.expect(1)
            self._finish(suite, whole, TestVerdict("failed", errors[0].message, place, details if errors[1:] else ""))

    def _verify(self, path: Path, agenda: Agenda, tests: dict[RowKey, Test]) -> None:
        left, report, suite = dict(tests), self.report, agenda.suite

        def finished(row: Row) -> None:
            verdict = TestVerdict("failed", row.problem) if row.problem else TestVerdict("passed")
            self._finish(suite, left.pop(row.key), replace(verdict, seconds=row.seconds))
            if left:
                report.started(agenda.entry(next(iter(left.values()))))

        report.started(agenda.entry(agenda.tests[0]))
        context = replace(report.context, progress=lambda done, total, doing: report.doing(doing))
        compiling = tune.TuneOptions().resolve(context)
        task = tune.TuneTask(path, compiling, Wishes(TuneAction.VERIFY), None, tests.__contains__, finished)
        problem = "its row was not run"
        try:
            before = self._collect(path, suite)[1]
            found = tune.tune_file(task, context, self._gpus).diagnostics
            new = [each for each in found if each.is_error and each.code == Code.BAD_DIRECTIVE and each not in before]
            self._fail_file(path, suite, new)
        except UserError as error:
            problem = str(error)
        for test in left.values():
            self._finish(suite, test, TestVerdict("failed", problem))

    def _finish(self, suite: str, test: Test, verdict: TestVerdict) -> None:
        self.report.finished(TestResult(suite, KIND, None, test, verdict))
