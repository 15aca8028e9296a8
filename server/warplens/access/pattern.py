"""One warp's request, in words and as a picture."""

from collections import Counter, defaultdict
from itertools import pairwise

from warplens.access.cost import BANK, LINE, SECTOR
from warplens.access.memory import MemorySpace
from warplens.access.tally import WarpRequest

_MOST_ROWS = 8


def summary(request: WarpRequest, space: MemorySpace) -> str:
    """`32 sectors, 4 needed: lanes are 4,096 bytes apart`."""
    plural = "s" * (request.actual != 1)
    return f"{request.actual} {space.unit}{plural}, {request.ideal} needed: {spacing(request)}"


def spacing(request: WarpRequest) -> str:
    places = [each for each in request.addresses if each is not None]
    gaps = Counter(b - a for a, b in pairwise(places) if a != b)
    if not gaps:
        return "all lanes name one address" if len(places) > 1 else "one lane takes part"
    (gap, count), *others = gaps.most_common()
    run = len(places) // (gaps.total() + 1)
    who = f"groups of {run} lanes" if run > 1 else "lanes"
    if abs(gap) != request.size:
        is_regular = 2 * count > gaps.total()
        return f"{'most ' * bool(others)}{who} are {abs(gap):,} bytes apart" if is_regular else "lanes are scattered"
    if others:
        length = len(places) // (gaps.total() - count + 1)
        return f"lanes go in runs of {length}, which start {abs(others[0][0] + (length - 1) * gap):,} bytes apart"
    offset = min(places) % SECTOR
    is_off = offset and request.actual > request.ideal
    return f"{who} are adjacent" + (f", but start {offset} bytes into a sector" if is_off else "")


def picture(request: WarpRequest, space: MemorySpace) -> str:
    lanes = {lane: each for lane, each in enumerate(request.addresses) if each is not None}
    return (_sectors if space is MemorySpace.GLOBAL else _banks)(lanes, request.size)


def _sectors(lanes: dict[int, int], size: int) -> str:
    """A row for each sector, with a cell for each four bytes."""
    sectors: dict[int, list[int]] = defaultdict(list)
    for lane, address in sorted(lanes.items(), key=lambda each: each[1]):
        sectors[address // SECTOR].append(lane)
    first, rows = min(sectors), [f"{'byte':>10}  sector    lanes"]
    for sector, own in list(sectors.items())[:_MOST_ROWS]:
        used = {(lanes[lane] % SECTOR + at) // BANK for lane in own for at in range(size)}
        cells = "".join("█" if cell in used else "·" for cell in range(SECTOR // BANK))
        rows.append(f"{(sector - first) * SECTOR:>+10,}  {cells}  {_listed(own)}")
    return "\n".join(rows + [f"{'…':>10}  {len(sectors) - _MOST_ROWS} more"] * (len(sectors) > _MOST_ROWS))


def _banks(lanes: dict[int, int], size: int) -> str:
    """A row for each bank, and in it the lanes of each word. Wide accesses go in groups, and the worst is shown."""
    width = max(size, BANK)
    groups: dict[int, dict[int, dict[int, list[int]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for lane, address in lanes.items():
        groups[lane * width // LINE][address % LINE // width][address // width].append(lane)
    banks = max(groups.values(), key=lambda each: max(map(len, each.values())))
    rows = [f"{'bank':>5}  words  lanes"]
    shown = sorted(sorted(banks.items(), key=lambda each: (-len(each[1]), each[0]))[:_MOST_ROWS])
    for bank, words in shown:
        first, span = bank * width // BANK, width // BANK
        name = f"{first}-{first + span - 1}" if span > 1 else str(first)
        rows.append(f"{name:>5}  {len(words):>5}  {_listed([lane for each in words.values() for lane in each])}")
    return "\n".join(rows + [f"{'…':>5}  {len(banks) - _MOST_ROWS} more"] * (len(banks) > _MOST_ROWS))


def _listed(lanes: list[int]) -> str:
    """`0-7 12`."""
    runs: list[list[int]] = []
    for lane in sorted(lanes):
        if runs and runs[-1][-1] == lane - 1:
            runs[-1].append(lane)
        else:
            runs.append([lane])
    return " ".join(f"{each[0]}-{each[-1]}" if len(each) > 1 else str(each[0]) for each in runs)
