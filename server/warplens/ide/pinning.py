"""Write a few checks worth having from a kernel's code as it is today. Each is judged before it is offered."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from msgspec import Struct

from warplens.analysis.result import Result
from warplens.checks.judge import judge
from warplens.checks.verdict import Subject
from warplens.code.instructions import Instruction
from warplens.code.region import Region
from warplens.ide import pin_choices as choices
from warplens.ide.pin_choices import DIVISIONS, DOUBLES, LOCAL, Guardrail
from warplens.ide.view import Snapshot
from warplens.model import Fix, Span
from warplens.scopes.regions import NoRegion
from warplens.source.attach import Kernel
from warplens.source.body import SourceLoop
from warplens.source.budgets import parse_budget
from warplens.source.directives import Directive, read_directive
from warplens.source.scopes import Extent, extent_of, line_above
from warplens.source.selectors import CheckScope
from warplens.source.table import Kind
from warplens.source.text import Lines

_MOST_LOOPS = 4
_MOST_FORMS = 3
"""Of one check, where instances or targets differ."""
_MOST_SELECTED = 4


class _Site(Struct, frozen=True, eq=False):
    """One instance in one variant that a pin must hold on."""

    result: Result
    subject: Subject

    @property
    def names(self) -> tuple[str, str, str]:
        """Its target, instance and variant, as a selector spells them."""
        instance = next(iter(self.result.spellings), self.subject.function.name.arguments)
        return str(self.result.target), instance, self.result.variant.name or ""

    def holds(self, check: Directive) -> bool:
        return all(verdict.held and not verdict.warning for verdict in judge([check], self.subject))


class _Spot(Struct, frozen=True):
    """Where checks go, with which scope, and on what they are judged."""

    line: int
    scope: CheckScope | None
    sites: Sequence[_Site]

    def read(self, check: Guardrail, selected: Iterable[str] = ()) -> tuple[str, Directive]:
        selector = ", ".join(dict.fromkeys(filter(None, [self.scope, *selected])))
        text = f"{check.name}{f'[{selector}]' * bool(selector)}: {check.argument}"
        directive = read_directive(text, Span(self.line, 1, len(text) + 1))
        assert directive is not None
        return text, directive

    def regions(self, site: _Site, on_sass: bool = False, name: str = "CHECK") -> list[Region]:
        """Those that a check of this name would be judged on."""
        try:
            return site.subject.regions(self.read(Guardrail(name, "."))[1], on_sass)
        except (NoRegion, ValueError):
            return []

    def region(self, site: _Site, on_sass: bool) -> Region | None:
        """Of several copies, the smallest."""
        return min(self.regions(site, on_sass), key=lambda each: len(each.instructions), default=None)

    def guarded(self, site: _Site) -> list[Instruction]:
        """The wide instructions that its counts stand for. One count can't, where copies differ."""
        mains = [set(choices.wide(each.instructions)) for each in self.regions(site)]
        code = [each for region in self.regions(site, name="CHECK-NOT") for each in region.instructions]
        return choices.counted_by(set.intersection(*mains), code) if mains else []

    def code(self, site: _Site, on_sass: bool = False) -> Sequence[Instruction]:
        region = self.region(site, on_sass)
        return region.instructions if region else ()

    def lines(self, choose: Callable[[_Site], Iterable[Guardrail]], written: Sequence[Directive]) -> list[str]:
        """`written` are the checks that this code has already."""
        forms: dict[str, Counter[Guardrail]] = {}
        for check in (each for site in self.sites if self.code(site) for each in choose(site)):
            forms.setdefault(check.argument, Counter())[check] += 1
        taken = {each.argument for each in written}
        kept = (check for text, own in forms.items() if text not in taken for check, _ in own.most_common(_MOST_FORMS))
        return [line for check in kept for line in self.narrowed(check)]

    def narrowed(self, check: Guardrail) -> Iterator[str]:
        """The check with the first selector under which it holds, if there is one."""
        text, directive = self.read(check)
        failing = [each for each in self.sites if not each.holds(directive)]
        if not failing:
            yield text
            return
        holding = [each.names for each in self.sites if each not in failing]
        bad = {name for each in failing for name in each.names}
        by_kind = [
            list(dict.fromkeys(name for name in names if name not in bad)) for names in zip(*holding, strict=True)
        ]
        for parts in (*(each[:_MOST_SELECTED] for each in by_kind), *holding[:1]):
            text, narrow = self.read(check, parts)
            if not narrow.mistake and not any(each.result.fits(narrow.selector) for each in failing):
                yield text
                return


def pin_kernel(snapshot: Snapshot, kernel: Kernel) -> list[Fix]:
    """Insertions into the analysis's text: above the kernel, and then above each of its largest loops."""
    sites = _sites(snapshot, snapshot.results[kernel])
    if not sites or kernel.body or not above_kernel(snapshot.lines, kernel, "", []):
        return []
    whole, looping = (_Spot(kernel.item.first_line, scope, sites) for scope in (None, CheckScope.LOOP))
    hot = _hot_loops(snapshot, kernel, sites)
    spots = [_Spot(line, CheckScope.LOOP, sites) for line in sorted(filter(None, hot))]

    def outside(site: _Site) -> list[Guardrail]:
        code = whole.code(site)
        guarded = {each for spot in (*spots, *[looping] * (None in hot)) for each in spot.guarded(site)}
        checks = choices.wide(code, but=guarded) if hot else choices.counts(code)
        checks += LOCAL.on(code), DOUBLES.on(code)
        if site.subject.module.callees(site.subject.function) and (sass := whole.code(site, on_sass=True)):
            checks.append(choices.DOUBLES_OF_CALLEES.on(sass))
        if _has_unrolled_loop(snapshot, site):
            checks.append(choices.DIVISIONS_BY_VARIABLES.on(code))
        return checks

    def in_loops(site: _Site) -> list[Guardrail]:
        return [*(_counts(looping, site) if None in hot else ()), DIVISIONS.on(looping.code(site))]

    written = _written(snapshot, whole, kernel.checks)
    lines = whole.lines(outside, written)
    lines += looping.lines(in_loops, _written(snapshot, looping, kernel.checks)) if hot else ()
    fixes = above_kernel(snapshot.lines, kernel, "", [*lines, *_budget(whole, written)])
    for spot in spots:
        checks = spot.lines(partial(_counts, spot), _written(snapshot, spot, kernel.checks))
        fixes.append(_inserted(snapshot.lines, spot.line, checks))
    return [each for each in fixes if each.text]


def pin_loop(snapshot: Snapshot, loop: SourceLoop) -> list[Fix]:
    """A loop that was fully unrolled must stay so."""
    document = snapshot.analysis.document
    line = document and line_above(document, loop)
    if not document or not line or _splits_a_chain(document.directives, line):
        return []
    sites = _sites(snapshot, snapshot.users_of(loop.range.lines))
    spot = _Spot(line, CheckScope.LOOP, sites)
    if not any(map(spot.code, sites)):
        spot = _Spot(line, CheckScope.HERE, sites)

    def choose(site: _Site) -> list[Guardrail]:
        unrolled = [Guardrail("CHECK-BUDGET", "loops == 0")] * (spot.scope is CheckScope.HERE)
        return [*unrolled, *_counts(spot, site), *(ban.on(spot.code(site)) for ban in (DIVISIONS, LOCAL, DOUBLES))]

    checks = spot.lines(choose, _written(snapshot, spot, document.directives))
    return [_inserted(snapshot.lines, line, checks)] if checks else []


def above_kernel(lines: Lines, kernel: Kernel, title: str, directives: Sequence[str]) -> list[Fix]:
    """Insert lines right above a kernel, unless it shares its first line with other code."""
    line = kernel.item.first_line
    lead = lines.text[lines.start(line) : kernel.item.start]
    if lead.strip() and kernel.item.shape is not None:
        return []
    if _splits_a_chain(kernel.directives, line):
        line = min(line, kernel.directives[0].line)
    indent = lead[: len(lead) - len(lead.lstrip())]
    return [Fix(title, Span(line), "".join(f"{indent}// {each}\n" for each in directives))]


def _inserted(lines: Lines, line: int, directives: Sequence[str]) -> Fix:
    """Indented like the first line from there on that is no pragma."""
    text = next(each for each in map(lines.line, range(line, len(lines) + 1)) if not each.lstrip().startswith("#"))
    indent = text[: len(text) - len(text.lstrip())]
    return Fix("", Span(line), "".join(f"{indent}// {each}\n" for each in directives))


def _splits_a_chain(directives: Sequence[Directive], line: int) -> bool:
    """A new check between a CHECK and its CHECK-THEN would take over that chain."""
    below = [each for each in directives if each.line >= line and each.kind is not Kind.NOT]
    firsts = (next((each for each in below if each.spec.on_sass == on_sass), None) for on_sass in (False, True))
    return any(each and each.kind in (Kind.THEN, Kind.NEXT) for each in firsts)


def _sites(snapshot: Snapshot, results: Sequence[Result]) -> list[_Site]:
    """None until ptxas has accepted all."""
    sites = [_Site(each, snapshot.subject(each.built)) for each in results if each.built and not each.built.is_stub]
    return sites if all(each.result.resources for each in sites) else []


def _hot_loops(snapshot: Snapshot, kernel: Kernel, sites: Sequence[_Site]) -> list[int | None]:
    """For the largest outer loops, the line that checks go above; None for one that can't take any in this kernel."""
    regions, sizes = snapshot.regions, Counter[int | None]()
    for tie in (tie for site in sites for tie in regions.atlas.ties(site.subject.function).values()):
        if tie.origin and tie.sources and tie.is_main and not tie.loop.parent:
            is_own = regions.is_own(tie.origin.path) and len(tie.sources) == 1
            is_own = is_own and kernel.item.first_line < tie.origin.line <= kernel.item.last_line
            line = line_above(regions.document, tie.sources[0]) if is_own else None
            line = None if line and _splits_a_chain(kernel.directives, line) else line
            sizes[line] = max(sizes[line], len(tie.loop.instructions))
    return [line for line, _ in sizes.most_common(_MOST_LOOPS)]


def _has_unrolled_loop(snapshot: Snapshot, site: _Site) -> bool:
    """Whether a loop of this file left code that no `[loop]` covers."""
    regions, function = snapshot.regions, site.subject.function
    left = {source for tie in regions.atlas.ties(function).values() for source in tie.sources}
    chains = {each.origins for block in function.graph.blocks if not block.loop for each in block.instructions}
    nests = (
        [loop for origin in chain if regions.is_own(origin.path) for loop in regions.atlas.loops_around(origin)]
        for chain in chains
    )
    return any(nest and left.isdisjoint(nest) for nest in nests)


def _counts(spot: _Spot, site: _Site) -> list[Guardrail]:
    ptx, sass = spot.region(site, on_sass=False), spot.region(site, on_sass=True)
    if not ptx or not sass or not (finder := site.subject.finder):
        return choices.counts(ptx.instructions) if ptx else []
    before, after = (
        {tie.chain for loop in each.loops if ((tie := finder.atlas.ties(each.function)[loop]).unroll or 1) > 1}
        for each in (ptx, sass)
    )
    on_sass = choices.merged_loads(ptx.instructions, sass.instructions)
    on_sass = on_sass or (choices.unrolled_by_ptxas(sass.instructions) if after - before else [])
    return [*choices.counts(ptx.instructions), *on_sass]


def _budget(spot: _Spot, written: Sequence[Directive]) -> Iterator[str]:
    used = [each.result.resources for each in spot.sites if each.result.resources]
    limits = choices.limits(used, [len(each.result.sass.loops) for each in spot.sites if each.result.sass])
    for check in (each for each in written if each.kind is Kind.BUDGET):
        try:
            limits = {name: text for name, text in limits.items() if name not in _names(check)}
        except ValueError:
            return
    if limits:
        yield from spot.narrowed(Guardrail("CHECK-BUDGET", ", ".join(limits.values())))


def _names(budget: Directive) -> list[str]:
    return [limit.name for limit in parse_budget(budget.argument)]


def _written(snapshot: Snapshot, spot: _Spot, directives: Iterable[Directive]) -> list[Directive]:
    """Those that are about the same code as the spot."""

    def extent(check: Directive) -> Extent | str | None:
        try:
            return extent_of(snapshot.regions.document, check) if check.selector.scope else None
        except ValueError as error:
            return str(error)

    own = extent(spot.read(Guardrail("CHECK", "."))[1])
    return [each for each in directives if each.spec.is_check and extent(each) == own]
