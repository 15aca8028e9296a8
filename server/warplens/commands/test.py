"""`warplens test`: choose suites and tests, and run or list them."""

import os
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from msgspec import Struct

from warplens.commands.context import Context
from warplens.commands.run_options import RunOptions, project_of
from warplens.commands.run_report import NO_HOOKS, RunHooks, RunReport
from warplens.devices import parse_devices
from warplens.model import UserError
from warplens.project.files import is_header
from warplens.project.schema import Text
from warplens.project.settings import FILE_NAME, Settings, find_settings
from warplens.project.suite_tables import SuiteKind, distinct_ranks
from warplens.runs.job import SuiteRun
from warplens.runs.runners import harness_for
from warplens.runs.selection import Selection, is_part_of, spellings
from warplens.runs.suites import Suite, read_suites, runner_at
from warplens.structs import replace


class _Choice(Struct, frozen=True):
    """A suite, or with `within` and `ids` the parts of it that were named."""

    suite: Suite
    settings: Settings
    within: tuple[Path, ...] = ()
    ids: frozenset[str] = frozenset()
    is_bare_path: bool = False


class TestOptions(RunOptions, frozen=True):
    paths: tuple[Text, ...] = ()
    """Or names of suites."""
    kind: SuiteKind | None = None
    k: Text = ""
    id: tuple[Text, ...] = ()
    label: tuple[Text, ...] = ()
    device: Text | None = None


OPTIONS = TestOptions


def run(options: TestOptions, context: Context, hooks: RunHooks = NO_HOOKS) -> RunReport:
    report = RunReport(context, hooks, options.listing, options.fail_on_skip)
    context.require_trust("Listing tests" if report.listing else "Running tests")
    if options.device is not None and not report.listing:
        raise UserError("--device only pretends, so it needs --list")
    kind, words = options.kind, options.paths
    pretended = None if options.device is None else parse_devices(options.device)
    ranks, launcher = distinct_ranks(options.ranks), options.chosen_launcher(context.folder)
    asked = Selection(options.k, frozenset(options.id), frozenset(options.label))
    settings = find_settings(context.folder)
    tuned, for_suites = _tuned_paths(words, kind, report.listing, settings, context.folder)
    choices = _choose(for_suites, settings, context.folder) if for_suites or not words else []
    if not choices and not tuned and not report.listing and kind != "tuning":
        raise UserError(f"no tests were named: add a [[suite]] to {FILE_NAME}, or give the path of some tests")
    for choice in choices:
        suite = replace(choice.suite, launcher=launcher or choice.suite.launcher)
        if kind and not choice.is_bare_path and suite.kind != kind:
            continue
        # A suite with no ranks starts its own or needs none, so a launcher around it would multiply its tests.
        takes_ranks = suite.ranks or (choice.is_bare_path and suite.runner != "notebook")
        # A fault of the whole suite has its name as id, and asking for that runs the suite again.
        ids = frozenset() if suite.name in asked.ids else asked.ids
        selection = replace(asked, ids=ids, within=choice.within, named=choice.ids)
        find_harness = cache(partial(harness_for, suite, project_of(choice.settings, context)))
        if (ranks or launcher) and not (takes_ranks and (ranks or suite.ranks)):
            report.remarks.append(f"{suite.name} has no 'ranks', so it ran once, with no launcher")
        for count in (ranks if takes_ranks else ()) or suite.ranks or (None,):
            job = SuiteRun(suite, count, find_harness, selection, report, context.cancel, pretended)
            (job.list_tests if report.listing else job.run)()
    if tuned:
        from warplens.commands.tuning_tests import run_tuning_tests

        run_tuning_tests(tuned, report, asked, pretended)
    report.unknown_ids = _unknown(options.id, choices, report)
    if missed := asked.labels.difference(*(result.test.labels for result in report.results)):
        report.remarks += [
            f"no test that was selected has the label {each!r}" for each in sorted(missed) if report.results
        ]
    return report


def _unknown(asked: tuple[str, ...], choices: list[_Choice], report: RunReport) -> list[str]:
    """Those that fit nothing. A file or a suite that was not collected may hold any."""
    ids = [*asked, *(each for choice in choices for each in sorted(choice.ids))]
    tests = [result.test for result in report.results]
    with_tests = {choice.suite.name for choice in choices if choice.suite.runner != "command"}
    if any(not each.verdict.per_rank and each.test.id == each.suite in with_tests for each in report.results):
        return []
    known = {*(result.suite for result in report.results), *(each for test in tests for each in spellings(test))}
    return [
        each for each in dict.fromkeys(ids) if each not in known and not any(is_part_of(each, test) for test in tests)
    ]


def _tuned_paths(
    words: tuple[str, ...], kind: str | None, listing: bool, settings: Settings, folder: Path
) -> tuple[list[Path], tuple[str, ...]]:
    """Where to look for TUNE kernels, and the words that are left to name suites."""
    if not words:
        return [settings.folder] * (kind == "tuning" or (listing and not kind)), ()
    names, tuned, left = [suite.name for suite in read_suites(settings)], [], []
    for word in words:
        path = Path(os.path.normpath(folder / word))
        if word not in names and os.path.isfile(path) and (path.suffix == ".cu" or is_header(path)):
            tuned += [path] * (kind in (None, "tuning"))
        elif word not in names and os.path.isdir(path) and kind == "tuning":
            tuned.append(path)
            with suppress(UserError):  # The folder may hold nothing but kernels.
                left += [word] * bool(_at_path(word, folder, names))
        else:
            left.append(word)
    return tuned, tuple(left)


def _choose(words: tuple[str, ...], settings: Settings, folder: Path) -> list[_Choice]:
    named = {suite.name: _Choice(suite, settings) for suite in read_suites(settings)}
    if not words:
        return list(named.values())
    chosen: dict[tuple[Path, str], _Choice] = {}
    for word in words:
        for choice in [named[word]] if word in named else _at_path(word, folder, list(named)):
            key = choice.suite.folder, choice.suite.name
            chosen[key] = _joined(chosen[key], choice) if key in chosen else choice
    return [_narrowed(choice) for choice in chosen.values()]


def _at_path(word: str, folder: Path, names: list[str]) -> list[_Choice]:
    """The suites that have tests at this path, or else the suite that it is by itself."""
    file, _, inner = word.partition("::")
    path = Path(os.path.normpath(folder / file))
    if not os.path.exists(path):
        known = f"; the suites are {', '.join(names)}" if names else ""
        raise UserError(f"'{word}' is neither a suite nor a path{known}")
    settings = find_settings(path if path.is_dir() else path.parent)
    choices = []
    for suite in read_suites(settings):
        roots = _roots(suite)
        if all(root.is_relative_to(path) for root in roots) and not inner:
            choices.append(_Choice(suite, settings))
        elif any(root.is_relative_to(path) for root in roots) or (
            any(map(path.is_relative_to, roots)) and _holds_part(suite, path)
        ):
            choices.append(_Choice(suite, settings, (path,)))
    if not choices:
        if (runner := runner_at(path)) is None:
            raise UserError(f"{file} holds no pytest file, CTest build, Cargo.toml or notebook")
        settings = settings if settings.path else replace(settings, folder=folder)
        choices = [_Choice(Suite(file, runner, folder, paths=(str(path),)), settings, is_bare_path=True)]
    if not inner:
        return choices
    ids = (frozenset([f"{os.path.relpath(path, each.suite.folder)}::{inner}"]) for each in choices)
    return [replace(each, within=(), ids=named) for each, named in zip(choices, ids, strict=True)]


def _holds_part(suite: Suite, path: Path) -> bool:
    """Whether a path inside the suite's own has some of its tests, and not those of another runner."""
    if suite.runner == "cargo":
        return path.suffix == ".rs" or any(path.glob("*.rs"))
    return suite.runner in ("pytest", "notebook") and runner_at(path) == suite.runner


def _roots(suite: Suite) -> list[Path]:
    return [path for pattern in suite.paths for path in suite.matches(pattern) or [suite.folder / pattern]] or [
        suite.folder
    ]


def _joined(first: _Choice, second: _Choice) -> _Choice:
    for choice in (first, second):
        if not choice.within and not choice.ids:
            return choice
    return replace(first, within=first.within + second.within, ids=first.ids | second.ids)


def _narrowed(choice: _Choice) -> _Choice:
    """Don't even collect the other files of a suite of files."""
    files = [Path(os.path.normpath(choice.suite.folder / each.partition("::")[0])) for each in sorted(choice.ids)]
    if not (choice.within or files) or choice.suite.runner not in ("pytest", "notebook"):
        return choice
    pairs = [(root, path) for root in _roots(choice.suite) for path in (*choice.within, *files)]
    inner = [max(pair, key=lambda path: len(path.parts)) for pair in pairs if Path(os.path.commonpath(pair)) in pair]
    return replace(choice, suite=replace(choice.suite, paths=tuple(map(str, inner))))
