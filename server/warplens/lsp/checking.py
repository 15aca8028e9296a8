"""When each open file is compiled. `worker` has the queue."""

import threading
from contextlib import ExitStack, suppress
from functools import cache, partial

from lsprotocol import types

from warplens.analysis.host_errors import despite_host_errors
from warplens.analysis.inputs import Request, load
from warplens.analysis.pipeline import analyse, code_alone, failed_file, stages, with_sass
from warplens.analysis.result import Analysis
from warplens.ide.revision import directives_differ, only_checks_differ
from warplens.ide.view import Snapshot
from warplens.lsp.buffers import OpenFile, Text
from warplens.lsp.closed_files import ClosedFiles
from warplens.lsp.early import EarlyChecker
from warplens.lsp.session import Session
from warplens.lsp.watching import Watch, start, watch
from warplens.lsp.wire import log
from warplens.lsp.worker import FileTask, FileWorker, Urgency
from warplens.model import Code, UserError
from warplens.process import Cancel, Cancelled
from warplens.project.dependencies import Dependencies
from warplens.project.files import is_header, is_saved
from warplens.project.stamps import stamp
from warplens.source.text import Unreadable
from warplens.structs import replace
from warplens.toolchain.builder import Job, NotCached
from warplens.toolchain.locate import NoToolchain

KEYSTROKE_SECONDS = 0.04
"""Before an edited check is judged from the code at hand."""
PAUSE_SECONDS = 0.25
"""Of no typing, before a compile that nobody has asked for yet."""
SETTLE_SECONDS = 0.03
"""After a change on disk: a checkout writes many files, and a compile is cached only if they stood still."""
_PRIMED_INCLUDERS = 3
MOST_LINTED = 200
"""Kernel instances of one file that get findings in the editor."""


_SPARE_TIME = threading.Semaphore()
"""One file at a time gets what follows its verdicts."""


class Checker:
    """Its public methods are called with the session's lock held, but for `poll`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._files: dict[OpenFile, _FileChecker] = {}
        self.closed_files = ClosedFiles(session)

    def check(self, buffer: OpenFile) -> None:
        """On open and on save."""
        self.closed_files.forget(buffer.path)
        if file := self._file(buffer):
            file.check()
        # A header that doesn't stand alone may have gained an includer, or one that now comes first.
        self._recheck_headers(buffer, may_be_new=True)

    def _recheck_headers(self, source: OpenFile, may_be_new: bool) -> None:
        """Those that were compiled through this buffer's text, which needn't be the one on disk."""
        for other in [] if is_header(source.path) else list(self._files):
            if other is not source and (search := other.latest and other.latest.analysis.search):
                is_includer = any(each.path == source.path for each in search.documents)
                if is_includer or (may_be_new and not other.is_rechecking):
                    self.recheck(other)

    def recheck(self, buffer: OpenFile) -> None:
        """When a header or a setting has changed. Edits that aren't saved stay out of it: they may be half typed."""
        if file := self._file(buffer):
            file.worker.clear()
            file.early.stop()
            file.judge(SETTLE_SECONDS)
            if buffer.text is not buffer.checked:
                file.typed()

    def typed(self, buffer: OpenFile) -> None:
        if file := self._files.get(buffer):
            file.typed()

    def close(self, buffer: OpenFile) -> None:
        if file := self._files.pop(buffer, None):
            file.worker.clear(close=True)
            file.progress.close()
            file.early.close()
        self._session.forget(buffer)
        self._session.builder.release(buffer.path)
        self._recheck_headers(buffer, may_be_new=False)

    def wait(self, buffer: OpenFile, cancel: Cancel, early: bool = False) -> None:
        """Until no verdict on this file is under way, or, if that will do, until there is an early one."""
        while (file := self._files.get(buffer)) and file.worker.owes_verdict:
            if early and buffer.early and buffer.early.analysis.text == buffer.checked.lines.text:
                return
            self._session.lock.wait(0.1)
            cancel.check()

    def poll(self) -> None:
        """Recheck each file whose headers or settings have changed on disk."""
        self.closed_files.poll(stamps := cache(stamp))
        for buffer, file in list(self._files.items()):
            if (watched := file.watch) and watched.has_changed(stamps):
                with self._session.lock:
                    if self._files.get(buffer) is file and file.watch is watched:
                        self.recheck(buffer)

    def _file(self, buffer: OpenFile) -> "_FileChecker | None":
        if self._session.excludes(buffer):
            self.close(buffer)
            buffer.checked = buffer.text
            self._session.tell(buffer, buffer.text, "done", message="excluded by the editor's settings")
            self._session.editor.redraw()
        elif buffer not in self._files:
            self._files[buffer] = _FileChecker(self._session, buffer)
        return self._files.get(buffer)


class _FileChecker:
    """The tasks of one file. The private methods run on its worker."""

    def __init__(self, session: Session, buffer: OpenFile) -> None:
        self._session, self._builder, self._buffer = session, session.builder, buffer
        self.worker = FileWorker(session.lock)
        self.early = EarlyChecker(session, buffer)
        self.watch: Watch | None = None
        self.progress = ExitStack()
        self._announced: Text | None = None
        self._is_compiling = False

    def check(self) -> None:
        self._buffer.checked = self._buffer.saved = self._buffer.text
        self.judge(0)
        if self._is_compiling:  # The verdict's task waits for that.
            self.early.start(self._buffer.text)
        elif self._announced and self._announced.written != self._buffer.text.written:
            self.early.stop()
        if self._is_compiling or self._announced:
            self._say_compiling(self._buffer.text)

    def judge(self, delay: float) -> None:
        self.watch, self._buffer.is_rechecking = None, True
        self.worker.post(FileTask(Urgency.VERDICT, self._buffer.checked, partial(self._verdict, delay)))

    def typed(self) -> None:
        self.early.typed()
        self.worker.post(FileTask(Urgency.TYPED, self._buffer.text, self._ahead))

    def _say_compiling(self, text: Text) -> None:
        if self._announced is not text:
            self.progress.close()
            self._announced = text
            self.progress.callback(setattr, self, "_announced", None)
            self.progress.enter_context(self._session.editor.progress(f"Checking {self._buffer.path.name}"))
            self._session.tell(self._buffer, text, "compiling")
            self._session.editor.redraw()

    def _say_waiting(self, task: FileTask, title: str) -> None:
        with self._session.lock:
            self.worker.check(task)
            self._session.tell(self._buffer, task.text, "compiling", message=title)
            self._session.editor.redraw()

    def _show(self, task: FileTask, analysis: Analysis, problem: str | None = None) -> None:
        with self._session.lock:
            self.worker.check(task)
            self._buffer.checked = task.text
            self.early.stop()
            self._session.show(self._buffer, task.text, analysis, problem)
            if analysis.is_final:
                self.progress.close()

    def _verdict(self, delay: float, task: FileTask) -> None:
        self.worker.check(task, delay)
        started = start(self._buffer.path)
        try:
            request = self._session.request(self._buffer, task.text, task.cancel, partial(self._say_waiting, task))
            if not (analysis := self._show_cached(task, request)):
                with self._session.lock:
                    self.worker.check(task)
                    self.early.start(task.text)
                    self._say_compiling(task.text)
                for analysis in stages(request, self._builder, Job(task.cancel, editing=self._buffer.path)):
                    self._show(task, self._with_kernels(task, request, analysis, Job(task.cancel)))
        except Cancelled:
            raise
        except Exception as error:
            analysis, problem = self._failure(task.text, error)
            self._show(task, analysis, problem)
        assert analysis is not None
        self._prime(analysis)
        self._afterwards(task, analysis, started)

    def _show_cached(self, task: FileTask, request: Request) -> Analysis | None:
        with suppress(NotCached):
            analysis = analyse(request, self._builder, job := Job(task.cancel, cached_only=True))
            self._show(task, self._with_kernels(task, request, analysis, job))
            return analysis
        return None

    def _with_kernels(self, task: FileTask, request: Request, analysis: Analysis, job: Job) -> Analysis:
        """Where only host code has errors. While older code is on show, the errors don't wait for this."""

        def show_errors() -> None:
            if self._buffer.built and not job.cached_only:
                self._show(task, replace(analysis, is_final=False))

        found = analysis.is_final and despite_host_errors(request, analysis, self._builder, job, show_errors)
        return found or analysis

    def _failure(self, text: Text, error: Exception) -> tuple[Analysis, str]:
        """Whatever went wrong, the old verdicts must not stand."""
        path, document = self._buffer.path, None
        with suppress(Exception):  # The parser may be what failed.
            document = load(Request(path, text.written))
        if isinstance(error, NoToolchain):
            with self._session.lock:
                self._session.editor.say_once(types.MessageType.Warning, str(error))
            analysis = failed_file(
                path, Code.TOOLCHAIN, "these checks were not run, since there is no compiler", document
            )
            if not document or not document.has_checks:
                analysis = replace(analysis, results=(), diagnostics=())
            return analysis, str(error)
        if isinstance(error, UserError | OSError):
            code, message = Code.SETTINGS if isinstance(error, UserError) else Code.TOOLCHAIN, str(error)
        else:
            log.error("checking %s failed", path, exc_info=error)
            code, message = Code.INTERNAL, f"warplens failed, so nothing here was checked: {error!r}; its log has more"
        return failed_file(path, code, message, document), message

    def _ahead(self, task: FileTask) -> None:
        self.worker.check(task, KEYSTROKE_SECONDS)
        buffer, session, started = self._buffer, self._session, start(self._buffer.path)
        # Whatever is wrong with a text that isn't saved, its save will say.
        with suppress(UserError, Unreadable):
            request = session.request(buffer, task.text, task.cancel)
            # Verdicts on unsaved text are shown only for an edit of checks alone: code may be half typed.
            old, new = load(replace(request, text=buffer.checked.written)), load(request)
            may_show = directives_differ(old, new) and only_checks_differ(old, new)
            if may_show and (analysis := self._show_cached(task, request)):
                return self._afterwards(task, analysis, started)
            self.worker.check(task, PAUSE_SECONDS)
            # The editor may have reloaded it, as after a checkout, with no save. An untitled one never has a save.
            if buffer.is_untitled or is_saved(buffer.path, task.text.lines.text):
                with session.lock:
                    self.worker.check(task)
                    return self.check()
            if session.options.compile_ahead and (analysis := self._compile_ahead(task, request)) and may_show:
                self._show(task, self._with_kernels(task, request, analysis, Job(task.cancel)))
                self._afterwards(task, analysis, started)

    def _compile_ahead(self, task: FileTask, request: Request) -> Analysis | None:
        analysis, self._is_compiling = None, True
        job = Job(task.cancel, low_priority=True, editing=self._buffer.path)
        try:
            for analysis in stages(request, self._builder, job):  # noqa: B007
                self.worker.check(task)
            return analysis
        finally:
            self._is_compiling = False

    def _prime(self, analysis: Analysis) -> None:
        path = self._buffer.path
        mains = list(dict.fromkeys(each.unit.path for each in analysis.artifacts.values()))[:_PRIMED_INCLUDERS]
        for each in analysis.artifacts.values():
            if each.compiled and each.unit.path in mains:
                self._builder.prime(each.unit, each.compiled, path)
        if not self._buffer.latest:  # It was closed meanwhile.
            self._builder.release(path)

    def _afterwards(self, task: FileTask, analysis: Analysis, started: Dependencies) -> None:
        session = self._session
        folder = session.buffers.folder_of(self._buffer.path)
        chosen = None if session.options.fault else session.options.overrides(folder).compile_commands
        watching = watch(analysis, chosen, started)
        with session.lock:
            self.worker.check(task)
            self.watch = watching
            self.early.prepare()
            self.worker.post(FileTask(Urgency.SPARE, task.text, partial(self._spare, analysis)))

    def _spare(self, analysis: Analysis, task: FileTask) -> None:
        """What can wait until the verdicts are out."""
        buffer, session, job = self._buffer, self._session, Job(task.cancel, low_priority=True)
        self.worker.check(task, PAUSE_SECONDS)
        while not _SPARE_TIME.acquire(timeout=0.005):
            self.worker.check(task)
        try:
            if analysis.build and analysis.build.filecheck:
                snapshot = Snapshot(code_alone(session.request(buffer, task.text, task.cancel), self._builder, job))
                with session.lock:
                    self.worker.check(task)
                    if snapshot.has_code:
                        session.keep_code(buffer, task.text, snapshot)
            add_sass(session, buffer, job)
            session.editor.redraw()  # ptxas may have unrolled a loop that the hints so far know from the PTX.
            self._lint(task)
        finally:
            _SPARE_TIME.release()

    def _lint(self, task: FileTask) -> None:
        buffer, session, linted = self._buffer, self._session, None
        with session.lock:  # A close takes the code away.
            built = buffer.built if session.options.lint and not buffer.is_built_behind else None
        if built:
            from warplens.lints.findings import findings

            analysis = built.analysis
            found = findings(analysis, analysis.built[:MOST_LINTED], partial(self.worker.check, task))
            linted = Snapshot(replace(analysis, diagnostics=tuple(found))) if found else None
        with session.lock:
            self.worker.check(task)
            if linted or buffer.linted:
                session.show_findings(buffer, linted)


def add_sass(session: Session, buffer: OpenFile, job: Job) -> None:
    """Give the code on show its SASS."""
    if built := buffer.built:
        snapshot = Snapshot(with_sass(built.analysis, session.builder, job))
        with session.lock:
            if buffer.latest is built:
                buffer.latest = snapshot
            if buffer.built is built:
                buffer.built = snapshot
