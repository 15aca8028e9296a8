"""What a check is judged against, and what comes of it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct, field

from warplens.code.function import Function
from warplens.code.instructions import Origin
from warplens.code.ptx import Module
from warplens.code.region import Region
from warplens.code.resources import Resources
from warplens.code.targets import Target
from warplens.model import Fix
from warplens.scopes.regions import NoRegion, Regions
from warplens.source.directives import Directive
from warplens.source.scopes import extent_of

if TYPE_CHECKING:
    from warplens.access.model import AccessModel


class NoValue(Exception):
    """A budget's value can't be measured, for the reason given."""


class Subject(Struct, frozen=True):
    """One kernel instance on one target. What ptxas makes is None until it has run."""

    function: Function
    module: Module
    target: Target
    kernels_named: Callable[[str], Sequence[Function]]
    resources: Resources | None = None
    sass: Module | None = None
    relocatable: bool = False
    slow_patterns: set[str] = field(default_factory=set)
    """Shared by a file's subjects, so that a pattern runs too long only once."""
    finder: Regions | None = None
    """For the document that the checks stand in. A subject with none takes no scoped check."""
    no_sass: str = ""
    """Why there is no SASS, though it was asked for."""
    accesses: Callable[[], "AccessModel | None"] = lambda: None

    def code(self, on_sass: bool) -> tuple[Function, Module]:
        """Raises NoRegion."""
        if not on_sass:
            return self.function, self.module
        if self.sass and (sass := self.sass.functions.get(self.function.symbol)) and sass.lines:
            return sass, self.sass
        raise NoRegion(self.no_sass or "nvdisasm printed no code for this kernel")

    def regions(self, check: Directive, on_sass: bool) -> list[Region]:
        """The code that a check must hold on, each part by itself. Raises NoRegion."""
        function, module = self.code(on_sass)
        if not check.selector.scope:
            return [Region.whole(function)]
        assert self.finder is not None
        called = (module.functions.get(each.symbol) for each in self.module.callees(self.function))
        extent = extent_of(self.finder.document, check)
        return self.finder.of(extent, [function, *filter(None, called)], every_copy=check.count.most == 0)


class Evidence(Struct, frozen=True):
    """A remark on a verdict, and the source that it points to."""

    message: str
    origins: tuple[Origin, ...] = ()
    lines: tuple[int, ...] = ()
    """Indexes into the lines of the code that was judged."""


class Verdict(Struct, frozen=True):
    directive: Directive
    held: bool | None
    """None if it wasn't evaluated, since the check that it follows failed."""
    message: str = ""
    """Why it failed, or for a budget that held, the measured values."""
    found: int | None = None
    """How often a pattern matched."""
    lines: tuple[int, ...] = ()
    """The lines that it matched, as indexes into the PTX or SASS."""
    evidence: tuple[Evidence, ...] = ()
    fixes: tuple[Fix, ...] = ()
    warning: str = ""


def in_doubt(what: str) -> str:
    return (
        f"its code can't be tied to the statement with certainty, as the compiler moved or copied some ({what}); "
        "use [loop], or put [here] on a statement around this one"
    )
