"""The state that handlers and analyses share, and the one place where an analysis becomes what the editor shows."""

import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from warplens.analysis.causes import missing_wheel
from warplens.analysis.inputs import Request
from warplens.analysis.merging import reported
from warplens.analysis.result import Analysis, Status
from warplens.commands.diagnostics import flags_json
from warplens.ide.early import with_the_rest
from warplens.ide.lenses import MARKS
from warplens.ide.revision import same_code, waiting_lines, with_earlier_findings
from warplens.ide.view import Snapshot
from warplens.lsp.buffers import OpenFile, OpenFiles, Text
from warplens.lsp.diagnostics import DiagnosticCollection, of_analysis
from warplens.lsp.editor import Editor
from warplens.lsp.errands import BackgroundWaiter, Errands
from warplens.lsp.options import Options
from warplens.model import Code
from warplens.process import Cancel
from warplens.project.build import Choices
from warplens.project.files import is_header
from warplens.toolchain.builder import Builder

STATUS = "warplens/status"


class Session:
    def __init__(self, editor: Editor, folder: Path) -> None:
        self.lock = threading.Condition()
        """Guards all that changes here, and is never held while a program runs. Notified when verdicts settle."""
        self.editor = editor
        self.buffers = OpenFiles(folder)
        self.diagnostics = DiagnosticCollection(self.buffers, editor)
        self.builder = Builder(primed=True)
        self.options = Options()
        self.trusted = False
        self._errands = Errands(editor)

    def request(
        self, buffer: OpenFile, text: Text, cancel: Cancel, announce: Callable[[str], None] | None = None
    ) -> Request:
        """`announce` is told when the work waits for make or CMake. Raises UserError."""
        folder = self.buffers.folder_of(buffer.path)
        waiter = BackgroundWaiter(self._errands, cancel, announce)
        choices = Choices(self.options.overrides(folder), trusted=self.trusted, folder=folder, waiter=waiter)
        texts = {
            each.path: each.checked.written for each in self.buffers if each is not buffer and not is_header(each.path)
        }
        return Request(buffer.path, text.written, choices, texts=texts, folder=folder)

    def excludes(self, buffer: OpenFile) -> bool:
        return self.options.excludes(buffer.path, self.buffers.folder_of(buffer.path))

    def show(self, buffer: OpenFile, text: Text, analysis: Analysis, problem: str | None = None) -> None:
        """`problem` says why there is no real analysis."""
        shown, buffer.early = buffer.early or buffer.latest, None
        earlier = shown.analysis if shown else None
        snapshot = Snapshot(with_earlier_findings(analysis, earlier) if earlier else analysis)
        waiting = waiting_lines(analysis)
        # An early list with no error reads as a pass. Unless it clears a failure, it waits for the checks that remain.
        files = (analysis, *analysis.headers, *((earlier, *earlier.headers) if earlier else ()))
        is_news = any(each.is_error for file in files for each in file.diagnostics)
        if analysis.is_final or is_news or (earlier and not any(map(waiting_lines, (analysis, *analysis.headers)))):
            diagnostics = of_analysis(snapshot.analysis, self.options.hide_compiler)
            if analysis.document and not any(each.is_error for each in diagnostics):
                spans = (each.span for each in analysis.document.directives if each.line in waiting)
                diagnostics += (analysis.document.info(span, Code.PENDING, "waiting for ptxas") for span in spans)
            self.diagnostics.put(buffer, diagnostics, {buffer.path: text.lines})
        buffer.is_built_behind = True
        if snapshot.has_code and analysis.artifacts:
            self.keep_code(buffer, text, snapshot)
        buffer.latest, buffer.is_rechecking = snapshot, False
        compiled = [each for each in analysis.artifacts.values() if each.has_ptx]
        if (
            not problem
            and analysis.is_final
            and (analysis.is_partial or len(compiled) < max(1, len(analysis.artifacts)))
        ):
            problem = next((each.message for each in analysis.diagnostics if each.is_error), None)
        self.tell(buffer, text, "error" if problem else "done" if analysis.is_final else "pending", analysis, problem)
        self.editor.redraw()

    def show_early(self, buffer: OpenFile, text: Text, analysis: Analysis) -> None:
        shown = buffer.early or buffer.latest
        if shown and shown.analysis.document:
            buffer.early = Snapshot(with_the_rest(analysis, shown.analysis))
            # A new list with nothing new in it would read as a verdict.
            if analysis.diagnostics or any(each.code == Code.PENDING for each in buffer.early.analysis.diagnostics):
                diagnostics = of_analysis(buffer.early.analysis, self.options.hide_compiler)
                self.diagnostics.put(buffer, diagnostics, {buffer.path: text.lines})
            self.tell(buffer, text, "compiling")
            self.editor.redraw()
            self.lock.notify_all()

    def show_findings(self, buffer: OpenFile, linted: Snapshot | None) -> None:
        buffer.linted = linted
        found, texts = (linted.analysis.diagnostics, {buffer.path: linted.lines}) if linted else ((), {})
        self.diagnostics.put((buffer, "findings"), found, texts)

    def keep_code(self, buffer: OpenFile, text: Text, snapshot: Snapshot) -> None:
        built, is_new_save = buffer.built, text is buffer.saved and text.written != buffer.built_save
        if is_new_save:
            buffer.built_save = text.written
        # An analysis that was overtaken before ptxas had run is no save to compare with.
        if built and built.analysis.is_assembled and (is_new_save or not same_code(built.analysis, snapshot.analysis)):
            buffer.previous = built
        buffer.built, buffer.built_version, buffer.is_built_behind = snapshot, text.version, False

    def forget(self, buffer: OpenFile) -> None:
        """Take back all that was said of a buffer that is closed or excluded."""
        buffer.latest = buffer.built = buffer.previous = buffer.early = None
        if buffer.linted:
            self.show_findings(buffer, None)
        self.diagnostics.put(buffer, (), {buffer.path: buffer.text.lines})

    def tell(
        self, buffer: OpenFile, text: Text, state: str, analysis: Analysis | None = None, message: str | None = None
    ) -> None:
        results = [result for each in reported([analysis] if analysis else []) for result in each.results]
        # A kernel counts once, by the gravest of its instances and targets.
        gravest = sorted(results, key=lambda each: list(MARKS).index(each.status), reverse=True)
        kernels = {each.kernel or each.name: each.status for each in gravest}
        counts = {**_totals(each.status for each in results), "kernels": _totals(kernels.values())}
        wheel = missing_wheel(analysis.diagnostics) if analysis else None
        setup = {
            "flags": flags_json(analysis.build if analysis else None),
            "install": wheel and {"wheel": wheel, "python": sys.executable},
        }
        early = {"early": True} if buffer.early and buffer.early.analysis.text == text.lines.text else {}
        self.editor.notify(
            STATUS,
            {
                "uri": buffer.uri,
                "version": text.version,
                "state": state,
                **counts,
                "message": message,
                **setup,
                **early,
            },
        )


def _totals(statuses: Iterable[Status]) -> dict[str, int]:
    counts = Counter(statuses)
    return {status.value: counts[status] for status in (Status.PASSED, Status.FAILED, Status.SKIPPED)}
