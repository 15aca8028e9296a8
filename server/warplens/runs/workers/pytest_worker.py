"""Run a pytest suite, unchanged, one planned test at a time."""

from __future__ import annotations

import faulthandler
import io
import os
import sys
import traceback
from collections.abc import Generator
from typing import Any, NoReturn

import pytest

from .channel import Channel, make_distinct
from .mailbox import Message
from .mpi_world import WorldWatch

# Output goes straight to the monitor, which keeps it even through a crash; pytest's own report is not wanted.
_QUIET = ["--capture=no", "-q", "--no-header", "--no-summary", "--color=no", "-o", "console_output_style=classic"]


class Plugin:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.in_company = (channel.options["ranks"] or 1) > 1
        self.watch = WorldWatch() if channel.options["ranks"] else None
        self.settled: list[Message] = []
        self.positions: dict[int, int] = {}
        """Of each item, by its identity, before a plugin shuffles them."""
        self.place: Message = {}
        self.outcome: Message | None = None
        self.finished = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, None]:
        config.option.maxfail = 0
        if hasattr(config.option, "numprocesses"):
            config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []
        # pytest-mpi skips its marked tests unless it is told of the launcher.
        is_mpi = self.channel.options["ranks"] and "TORCHELASTIC_RUN_ID" not in os.environ
        if is_mpi and hasattr(config.option, "with_mpi") and not getattr(config.option, "only_mpi", False):
            config.option.with_mpi = True
        yield

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self.positions.setdefault(id(item), len(self.positions))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        self.channel.watch_python()

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.passed:
            test = self._identify(collector)
            if report.skipped:
                self.settled.append({**test, "status": "skipped", "reason": _skip_reason(report)})
            else:
                errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
                cause = errors[-1] if errors else report.longreprtext.strip().rpartition("\n")[2]
                reason = f"collection error: {cause}" + f" (in {sys.executable})" * ("ModuleNotFound" in cause)
                self.settled.append({**test, "status": "failed", "reason": reason, "details": report.longreprtext})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        tests = [(self._describe(item), item) for item in session.items]
        as_collected = sorted(tests, key=lambda pair: self.positions.get(id(pair[1]), len(self.positions)))
        make_distinct([*self.settled, *(test for test, _ in as_collected)])
        items = {test["id"]: item for test, item in tests}
        plan = self.channel.offer([*self.settled, *(test for test, _ in tests)])
        for number, test in enumerate(plan, 1):
            self.channel.begin(test)
            self.outcome = None
            following = items[plan[number]] if number < len(plan) else None
            try:
                session.config.hook.pytest_runtest_protocol(item=items[test], nextitem=following)
            except BaseException as error:  # Such as pytest.exit. Teardown and MPI_Finalize would wait for the others.
                reason = f"pytest stopped without reporting: {type(error).__name__}: {error}"
                self._report({"status": "crashed", "reason": reason, "details": traceback.format_exc(), "last": True})
            self._report(self.outcome or {"status": "failed", "reason": "pytest did not call the test"})
        self.finished = True
        return True

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        self.place = {}
        if call.excinfo:
            own = str(item.path)
            lines = [line for frame, line in traceback.walk_tb(call.excinfo.tb) if frame.f_code.co_filename == own]
            self.place = {"path": own, "line": lines[-1]} if lines else {}
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, None]:
        outcome = yield
        outcome.force_result((outcome.get_result()[0], "", ""))

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        is_subtest = hasattr(report, "context")
        if self.watch:
            self.watch.size()
        if self.outcome and self.outcome["status"] == "failed":
            return
        if report.failed:
            self.outcome = {"status": "failed", **_failure(report), **self.place}
        elif report.skipped and not is_subtest:
            self.outcome = {"status": "skipped", "reason": _skip_reason(report), **self.place}
        else:
            if report.passed and report.when == "call" and not is_subtest:
                self.outcome = {"status": "passed"}
            return
        # A collective in a fixture's teardown would release ranks that still wait in the test.
        if self.in_company and report.when != "teardown":
            self._report({**self.outcome, "early": True})

    def _report(self, outcome: Message) -> None:
        self.channel.report(**outcome, world=self.watch.size() if self.watch else None)

    def _identify(self, node: pytest.Item | pytest.Collector) -> Message:
        # The working folder is the suite's, but spelled without its symbolic links.
        folder = self.channel.options["folder"]
        path = os.path.relpath(node.path, folder if node.path.is_relative_to(folder) else os.getcwd())
        name = node.nodeid.partition("::")[2]
        return {"id": f"{path}::{name}" if name else path, "name": name or path, "path": str(node.path)}

    def _describe(self, item: pytest.Item) -> Message:
        path, line, _ = item.reportinfo()
        test = self._identify(item)
        test["line"] = line + 1 if line is not None and str(path) == test["path"] else None
        test["labels"] = sorted({marker.name for marker in item.iter_markers()})
        if self.channel.options["listing"] and (skip := item.get_closest_marker("skip")):
            reason = skip.kwargs.get("reason") or (skip.args[0] if skip.args else "unconditional skip")
            test.update(status="skipped", reason=str(reason))
        return test


def _failure(report: pytest.TestReport) -> Message:
    crash = getattr(report.longrepr, "reprcrash", None)
    message = crash.message if crash else getattr(report.longrepr, "errorstring", report.longreprtext)
    phase = "" if report.when == "call" else f"in {report.when}: "
    logs = "".join(f"\n\n{title}:\n{text}" for title, text in report.sections)
    return {"reason": phase + message.strip().partition("\n")[0], "details": report.longreprtext + logs}


def _skip_reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected failure: {report.wasxfail}".removesuffix(": ")
    text = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return str(text).removeprefix("Skipped: ")


def _trace_exits(channel: Channel) -> None:
    """os._exit raises no signal, so nothing else would show its line."""
    leave, worker = os._exit, os.getpid()

    def traced(status: int) -> NoReturn:
        if os.getpid() == worker:
            faulthandler.dump_traceback(channel.stacks)
        leave(status)

    os._exit = traced


class _NoInput(io.TextIOWrapper):
    def read(self, size: int | None = -1) -> NoReturn:
        raise OSError("reading from stdin while output is captured")

    readline = read


def _stream_as_captured() -> None:
    """pytest's own capture is off, but tests must find the streams that it would give them, in any locale."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    sys.stdin = _NoInput(open(os.devnull, "rb"))  # noqa: SIM115


def main() -> int:
    channel = Channel()
    if channel.options["lent_seed"]:
        del os.environ["PYTHONHASHSEED"]  # The programs that a test starts choose their own.
    _stream_as_captured()
    channel.watch_python()
    _trace_exits(channel)
    sys.path.insert(0, os.getcwd())
    arguments = [*channel.options["args"], *_QUIET, *channel.options["paths"]]
    sys.argv = ["pytest", *arguments]
    plugin = Plugin(channel)
    status = int(pytest.main(arguments, plugins=[plugin]))
    if not plugin.finished:
        os._exit(status)  # An orderly exit would wait in MPI_Finalize for ranks that are still collecting.
    return 0 if channel.failed and status == pytest.ExitCode.TESTS_FAILED else status
