"""Judge CHECK-EQUALS."""

from collections.abc import Iterator
from itertools import islice

from warplens.checks.verdict import Evidence, Subject, Verdict
from warplens.code.canonical import CanonicalLine, canonical
from warplens.lazy import lazy_pattern
from warplens.source.directives import Directive

_MOST_LINES = 8
_WINDOW = 400
_NUMBER = lazy_pattern(r" [0-9]+>")


def judge_equals(check: Directive, subject: Subject) -> Verdict:
    wanted, function = check.argument, subject.function
    named = subject.kernels_named(wanted)
    if len(named) == 1 and named[0] is function:
        return Verdict(check, False, f"'{wanted}' is this very kernel; name the one to compare it with")
    if not named:
        return Verdict(check, False, f"no kernel of this file is named '{wanted}'; a template also needs an instance")
    if len(named) > 1:
        choices = ", ".join(f"{each.name}{each.name.parameters}" for each in named[:4])
        return Verdict(check, False, f"'{wanted}' names {len(named)} kernels, {choices}; name a single one")
    ours, theirs = canonical(function, subject.module), canonical(named[0], subject.module)
    if [line.key for line in ours] == [line.key for line in theirs]:
        return Verdict(check, True)
    changes = list(islice(_difference(theirs, ours), _MOST_LINES + 1))
    if len(changes) > _MOST_LINES:
        changes[-1] = Evidence("… and more")
    sizes = f"{len(function.instructions)} instructions against {len(named[0].instructions)}"
    return Verdict(check, False, f"the PTX differs from that of '{wanted}': {sizes}", evidence=tuple(changes))


def _difference(theirs: list[CanonicalLine], ours: list[CanonicalLine]) -> Iterator[Evidence]:
    from difflib import SequenceMatcher

    first = next((index for index, (a, b) in enumerate(zip(theirs, ours, strict=False)) if a.key != b.key), 0)
    theirs, ours = theirs[first : first + _WINDOW], ours[first : first + _WINDOW]
    # One more instruction renumbers all that follow, so registers count only where nothing else differs.
    sides = [[_NUMBER.sub(">", line.key) for line in side] for side in (theirs, ours)]
    if sides[0] == sides[1]:
        sides = [[line.key for line in side] for side in (theirs, ours)]
    for change, start, end, our_start, our_end in SequenceMatcher(
        None, sides[0], sides[1], autojunk=False
    ).get_opcodes():
        if change != "equal":
            yield from (Evidence(f"- {line.text[:200].rstrip(';')}", line.origins) for line in theirs[start:end])
            yield from (Evidence(f"+ {line.text[:200].rstrip(';')}", line.origins) for line in ours[our_start:our_end])
