"""The rules for counting, against Nsight Compute's counts of single requests."""

import numpy as np
import pytest

from tests.support import FIXTURES
from warplens.access.memory import MemorySpace, access_of
from warplens.access.pattern import picture, summary
from warplens.access.tally import Tally
from warplens.code.instructions import Opcode

RECORDS = [each.split() for each in (FIXTURES / "access/requests.txt").read_text().splitlines() if each[0] != "#"]


def tallied(opcode, space, elements, others=None):
    access, tally = access_of(Opcode(opcode), ("[R0]",)), Tally()

    def addresses(given):
        own = [-1 if each is None or lane >= access.lanes else each * access.size for lane, each in enumerate(given)]
        return np.array(own, np.int64)

    tally.add(space, access.way, access.size, addresses(elements), others and addresses(others))
    return tally


@pytest.mark.parametrize("opcode", dict.fromkeys(each[0] for each in RECORDS))
def test_each_request_has_the_profilers_count(opcode):
    for _, side, *counts, lanes in (each for each in RECORDS if each[0] == opcode):
        pattern = [int(each) if each else None for each in lanes.split(",")]
        in_order = [None if each is None else lane for lane, each in enumerate(pattern)]
        own = {space: pattern if side in (space, "both") else in_order for space in MemorySpace}
        is_copy = opcode.startswith("LDGSTS")
        for space, other, wanted in ((*MemorySpace, counts[:2]), (*reversed(MemorySpace), counts[2:])):
            if wanted != ["0", "0"]:
                tally = tallied(opcode, space, own[space], own[other] if is_copy else None)
                actual, ideal = map(int, wanted)
                if "BYPASS" in opcode and space is MemorySpace.SHARED:  # Near, and not exact.
                    assert (tally.ideal, tally.actual == tally.ideal) == (ideal, actual == ideal), (side, lanes)
                else:
                    assert (tally.actual, tally.ideal) == (actual, ideal), (space, side, lanes)


@pytest.mark.parametrize(
    ("element", "said"),
    [
        (lambda lane: 1024 * lane, "32 sectors, 4 needed: lanes are 4,096 bytes apart"),
        (lambda lane: lane, "4 sectors, 4 needed: lanes are adjacent"),
        (lambda lane: lane + 1, "5 sectors, 4 needed: lanes are adjacent, but start 4 bytes into a sector"),
        (lambda lane: 7, "1 sector, 1 needed: all lanes name one address"),
        (lambda lane: lane // 2 * 64, "16 sectors, 4 needed: groups of 2 lanes are 256 bytes apart"),
        (
            lambda lane: lane // 4 * 1024 + lane % 4,
            "8 sectors, 4 needed: lanes go in runs of 4, which start 4,096 bytes apart",
        ),
        (lambda lane: 8 * lane**2, "32 sectors, 4 needed: lanes are scattered"),
    ],
)
def test_a_request_in_words(element, said):
    assert (
        summary(tallied("LDG.E", MemorySpace.GLOBAL, list(map(element, range(32)))).worst, MemorySpace.GLOBAL) == said
    )


def test_pictures_show_which_lanes_meet():
    request = tallied("LDG.E", MemorySpace.GLOBAL, [4 * lane for lane in range(32)]).worst
    rows = picture(request, MemorySpace.GLOBAL).splitlines()
    assert [each.split() for each in (rows[2], rows[-1])] == [["+32", "█···█···", "2-3"], ["…", "8", "more"]]
    request = tallied("LDS", MemorySpace.SHARED, [16 * lane for lane in range(4)] + [None] * 28).worst
    rows = picture(request, MemorySpace.SHARED).splitlines()
    assert [each.split() for each in rows[1:]] == [["0", "2", "0", "2"], ["16", "2", "1", "3"]]
