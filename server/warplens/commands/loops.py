"""A kernel's loops as JSON, for `show` and the side view."""

from collections.abc import Callable, Collection
from pathlib import Path

from warplens.code.function import Function
from warplens.code.listing import Listing
from warplens.commands.context import Json
from warplens.scopes.summary import LoopSummary, described, line_span
from warplens.scopes.ties import Atlas, Tie


def loop_json(summary: LoopSummary, shown: Callable[[str], str]) -> Json:
    """`shown` spells a path of the line info for the user."""
    main = summary.main
    assert main.origin is not None
    return {
        "path": shown(main.origin.path),
        "line": main.origin.line,
        "inlined_at": [{"path": shown(path), "line": line} for path, line in main.callers],
        "unroll": main.unroll,
        "instructions": len(main.loop.instructions),
        "mix": dict(summary.mix.most_common()),
        "others": [{"unroll": each.unroll, "instructions": len(each.loop.instructions)} for each in summary.others],
    }


def marked(function: Function, listing: Listing, atlas: Atlas) -> list[tuple[int, int, Tie]]:
    """Each loop with its first and last line in the listing, from its label on. Outer ones come first."""
    found = []
    for loop, tie in atlas.ties(function).items():
        first, last = (listing.places[each] for each in line_span(function, loop))
        above = range(first - 1, max(first - 5, -1), -1)
        for index in above:
            if (text := listing.lines[index].strip()).endswith(":"):
                first = index
                break
            if text and not text.startswith((".pragma", "//", "{", ".reg")):
                break
        found.append((first, last, tie))
    return sorted(found, key=lambda each: (each[0], -each[1]))


def caption(tie: Tie, place: str) -> str:
    """`place` names the line of its origin."""
    if not tie.sources:
        return f"{f'a loop inside the code of {place}' if place else 'a loop of the compiler'}: {described(tie)}"
    kind = "loop" if tie.is_main else "lesser version of the loop" if tie.is_lesser else "rest of the loop"
    return f"{kind} of {place}: {described(tie)}"


def place_of(tie: Tie, own: Collection[str], moved: Callable[[int], int] = int) -> str:
    """`moved` says where a line of the file that `own` spells stands now."""
    if not tie.origin:
        return ""
    path, line = tie.origin
    return f"line {moved(line)}" if path in own else f"{Path(path).name}:{line}"
