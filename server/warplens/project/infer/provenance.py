"""Where a file's flags came from."""

from msgspec import Struct

from warplens.code.targets import Target
from warplens.project.infer.inquiry import Inquiry


class Addition(Struct, frozen=True):
    """What a compile turned out to need."""

    why: str
    words: tuple[str, ...] = ()
    target: Target | None = None
    is_guess: bool = True
    header: str = ""
    """The file that it makes the compiler find."""


class Provenance(Struct, frozen=True):
    inquiry: Inquiry
    origin: str = ""
    """The database, settings or build file; empty if none gave flags."""
    doubt: str = ""
    """Why the build file's flags are a guess, if they are."""
    unread: str = ""
    """The build files that may well have flags for the file, but failed or weren't trusted. A note has said so."""
    may_add: bool = False
    """Whether what a compile lacks may be looked for."""
    names_targets: bool = False
    """Whether a build file's targets are in use."""
    may_change_target: bool = False
    additions: tuple[Addition, ...] = ()

    @property
    def guesses(self) -> list[str]:
        own = [f"those of {self.origin}, since {self.doubt}"] if self.doubt else []
        return own + [self._told(each) for each in self.additions if each.is_guess]

    @property
    def is_guess(self) -> bool:
        return bool(self.guesses or self.unread)

    @property
    def summary(self) -> str:
        """Such as "Makefile; guessed: -Isrc, the one folder that holds a.h"."""
        found = [each.why for each in self.additions if not each.is_guess]
        known = ", ".join(filter(None, [self.origin, *found])) or "the defaults"
        known += f", without {self.unread}" * bool(self.unread)
        known += f"; a guess, since {self.doubt}" * bool(self.doubt)
        added = "; ".join(self._told(each) for each in self.additions if each.is_guess)
        return f"{known}; guessed: {added}" if added else known

    def _told(self, addition: Addition) -> str:
        what = str(addition.target or " ".join(addition.words)).replace(f"{self.inquiry.root}/", "")
        return f"{what.replace(str(self.inquiry.root), '.')}, {addition.why}"
