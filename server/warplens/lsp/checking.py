"""When each open file is compiled. Each run has a thread of its own, and only a file's newest may publish."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache

from lsprotocol import types

from warplens.analysis.pipeline import Request, analyse, failed_file, load, stages
from warplens.analysis.result import Analysis
from warplens.ide.more_code import code_alone, with_sass
from warplens.ide.revision import directives_differ, only_checks_differ
from warplens.ide.view import Snapshot
from warplens.lsp.buffers import OpenFile
from warplens.lsp.run import Run
from warplens.lsp.session import Session
from warplens.lsp.watching import Start, Watch, start, watch
from warplens.lsp.wire import log
from warplens.model import Code, UserError
from warplens.process import Cancel, Cancelled
from warplens.project.files import is_saved
from warplens.project.stamps import stamp
from warplens.source.text import Unreadable
from warplens.toolchain.builder import Job, NotCached
from warplens.toolchain.locate import NoToolchain
from warplens.toolchain.steps import Refused

KEYSTROKE_SECONDS = 0.04
"""Before an edited check is judged from the code at hand."""
PAUSE_SECONDS = 0.25
"""Of no typing, before a compile that nobody has asked for yet."""
SETTLE_SECONDS = 0.03
"""After a change on disk: a checkout writes many files, and a compile is cached only if they stood still."""


class Checker:
    """Its public methods are called with the session's lock held, but for `poll` and `add_sass`."""

    def __init__(self, session: Session) -> None:
        self._session, self._builder = session, session.builder
        self._checks: dict[OpenFile, Run] = {}
        self._aheads: dict[OpenFile, Run] = {}
        self._watches: dict[OpenFile, Watch] = {}
        self._spare_time = threading.Semaphore()

    def check(self, buffer: OpenFile) -> None:
        """On open and on save."""
        buffer.checked = buffer.text
        run = Run(buffer, buffer.text)
        for older in filter(None, (self._checks.pop(buffer, None), self._aheads.pop(buffer, None))):
            run.take_over(older)
        self._start_check(run, 0)

    def recheck(self, buffer: OpenFile) -> None:
        """When a header or a setting has changed. Edits that aren't saved stay out of it: they may be half typed."""
        self._stop(buffer)
        self._start_check(Run(buffer, buffer.checked), SETTLE_SECONDS)
        if buffer.text is not buffer.checked:
            self.typed(buffer)

    def typed(self, buffer: OpenFile) -> None:
        if older := self._aheads.pop(buffer, None):
            older.stop()
        if not self._session.excludes(buffer):
            self._aheads[buffer] = run = Run(buffer, buffer.text)
            self._start(run, lambda: self._ahead(run))

    def close(self, buffer: OpenFile) -> None:
        self._stop(buffer)
        self._session.forget(buffer)
        self._builder.release(buffer.path)
        self._session.lock.notify_all()

    def wait(self, buffer: OpenFile, cancel: Cancel) -> None:
        """Until no verdict on this file is under way."""
        while (run := self._checks.get(buffer)) and not run.is_settled:
            self._session.lock.wait(0.1)
            cancel.check()

    def poll(self) -> None:
        """Recheck each file whose headers or settings have changed on disk."""
        stamps = cache(stamp)
        for buffer, each in list(self._watches.items()):
            if each.has_changed(stamps):
                with self._session.lock:
                    if self._watches.get(buffer) is each:
                        self.recheck(buffer)

    def _stop(self, buffer: OpenFile) -> None:
        self._watches.pop(buffer, None)
        for run in filter(None, (self._checks.pop(buffer, None), self._aheads.pop(buffer, None))):
            run.stop()

    def _start_check(self, run: Run, delay: float) -> None:
        buffer = run.buffer
        if self._session.excludes(buffer):
            self.close(buffer)
            self._session.tell(buffer, run.text, "done", message="excluded by the editor's settings")
            self._session.editor.redraw()
            return
        self._watches.pop(buffer, None)
        self._checks[buffer], buffer.is_rechecking = run, True
        self._start(run, lambda: self._check(run, delay))

    def _start(self, run: Run, work: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                work()
            except Cancelled:
                pass
            except Exception:
                log.exception("the work on %s failed", run.buffer.path)
            finally:
                self._settle(run)

        threading.Thread(target=attempt, daemon=True).start()

    def _settle(self, run: Run) -> None:
        with self._session.lock:
            run.is_settled, joined, run.joined = True, run.joined, []
            self._session.lock.notify_all()
        if not run.is_muted:
            for each in joined:
                each.stop()

    def _show(self, run: Run, analysis: Analysis, problem: str | None = None) -> None:
        with self._session.lock:
            run.check()
            run.buffer.checked = run.text
            self._session.show(run.buffer, run.text, analysis, problem)

    def _check(self, run: Run, delay: float) -> None:
        if delay:
            run.sleep(delay)
        started = start(run.buffer.path)
        with self._priming(run):
            try:
                analysis = self._verdicts(run, self._session.request(run.buffer, run.text))
            except Cancelled:
                raise
            except Exception as error:
                analysis, problem = self._failure(run, error)
                self._show(run, analysis, problem)
            self._settle(run)
        self._afterwards(run, analysis, started)

    def _verdicts(self, run: Run, request: Request) -> Analysis:
        session = self._session
        with suppress(NotCached):
            self._show(run, analysis := analyse(request, self._builder, Job(run.cancel, cached_only=True)))
            return analysis
        with session.lock:
            run.check()
            session.tell(run.buffer, run.text, "compiling")
            session.editor.redraw()
        with session.editor.progress(f"Checking {run.buffer.path.name}"):
            for analysis in stages(request, self._builder, Job(run.cancel)):
                self._show(run, analysis)
        return analysis

    def _failure(self, run: Run, error: Exception) -> tuple[Analysis, str]:
        """Whatever went wrong, the old verdicts must not stand."""
        path, document = run.buffer.path, None
        with suppress(Exception):  # The parser may be what failed.
            document = load(Request(path, run.text.written))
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

    def _ahead(self, run: Run) -> None:
        run.sleep(KEYSTROKE_SECONDS)
        buffer, session, started = run.buffer, self._session, start(run.buffer.path)
        # Whatever is wrong with a text that isn't saved, its save will say.
        with suppress(UserError, Unreadable):
            request = session.request(buffer, run.text)
            if self._may_show(run, request):
                with suppress(NotCached):
                    self._show(run, analysis := analyse(request, self._builder, Job(run.cancel, cached_only=True)))
                    return self._afterwards(run, analysis, started)
            run.sleep(PAUSE_SECONDS - KEYSTROKE_SECONDS)
            # The editor may have reloaded it, as after a checkout, with no save.
            if is_saved(buffer.path, run.text.lines.text):
                with session.lock:
                    run.check()
                    return self.check(buffer)
            if session.options.compile_ahead:
                with self._priming(run):
                    for analysis in stages(request, self._builder, Job(run.cancel, low_priority=True)):
                        run.check()
                        run.compiled = analysis if Snapshot(analysis).has_code else None
                if self._may_show(run, request):
                    self._show(run, analysis)
                    self._afterwards(run, analysis, started)

    def _may_show(self, run: Run, request: Request) -> bool:
        """Verdicts on unsaved text are shown only for an edit of checks alone: code may be half typed."""
        buffer = run.buffer
        old, new = load(replace(request, text=buffer.checked.written)), load(request)
        if not (directives_differ(old, new) and only_checks_differ(old, new)):
            return False
        with self._session.lock:
            self.wait(buffer, run.cancel)
        return True

    @contextmanager
    def _priming(self, run: Run) -> Iterator[None]:
        """A compile uses up the compiler that was waiting for it, even one that is cancelled."""
        try:
            yield
        finally:
            with self._session.lock:
                built = run.buffer.built  # None once the file is closed.
            known = run.compiled or (built.analysis if built else None)
            if built and known and known.build and known.build.primed and not run.is_muted:
                with suppress(Refused):
                    for unit in known.units.values():
                        self._builder.prime(unit)

    def _afterwards(self, run: Run, analysis: Analysis, started: Start) -> None:
        """What can wait until the verdicts are out."""
        buffer, session = run.buffer, self._session
        folder = session.buffers.folder_of(buffer.path)
        chosen = None if session.options.fault else session.options.overrides(folder).compile_commands
        watching = watch(analysis, chosen, started)
        with session.lock:
            run.check()
            self._watches[buffer] = watching
        run.sleep(PAUSE_SECONDS)
        with self._spare_time:
            run.check()
            job = Job(run.cancel, low_priority=True)
            if analysis.build and analysis.build.filecheck:
                snapshot = Snapshot(code_alone(session.request(buffer, run.text), self._builder, job))
                with session.lock:
                    run.check()
                    if snapshot.has_code:
                        session.keep_code(buffer, run.text, snapshot)
            self.add_sass(buffer, job)

    def add_sass(self, buffer: OpenFile, job: Job) -> None:
        """Give the code on show its SASS."""
        if built := buffer.built:
            snapshot = Snapshot(with_sass(built.analysis, self._builder, job))
            with self._session.lock:
                if buffer.latest is built:
                    buffer.latest = snapshot
                if buffer.built is built:
                    buffer.built = snapshot
