"""One attempt to analyse one text, and how a newer one takes its place."""

import threading
from dataclasses import dataclass, field

from warplens.analysis.result import Analysis
from warplens.lsp.buffers import OpenFile, Text
from warplens.process import Cancel, Cancelled


@dataclass(eq=False)
class Run:
    buffer: OpenFile
    text: Text
    cancel: Cancel = field(default_factory=Cancel)
    is_muted: bool = False
    """A newer run of the same text is joining its compile, and will do the rest."""
    joined: list["Run"] = field(default_factory=list)
    is_settled: bool = False
    compiled: Analysis | None = None
    """Of a text that isn't saved, if it compiled."""

    def take_over(self, older: "Run") -> None:
        """Join its compile if that is of the same text, else end it."""
        if older.text.written == self.text.written and not older.is_settled:
            older.is_muted = True
            self.joined += (older, *(each for each in older.joined if not each.is_settled))
        else:
            older.stop()

    def stop(self) -> None:
        for run in (self, *self.joined):
            run.cancel.cancel()

    def check(self) -> None:
        if self.is_muted or self.cancel.cancelled:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        woken = threading.Event()
        with self.cancel.calling(woken.set):
            woken.wait(seconds)
        self.check()
