"""Keep a bounded number of parked compilers, one for each file and target that was compiled lately."""

import os
import threading
from collections import OrderedDict
from contextlib import ExitStack, suppress

import psutil

from warplens.code.targets import Target
from warplens.process import Cancel, Cancelled, scratch_folder
from warplens.project.cache import DiskCache
from warplens.source.preamble import Preamble, find_preamble
from warplens.toolchain.locate import MissingTool
from warplens.toolchain.parked import Parked
from warplens.toolchain.selftest import has_passed, self_test
from warplens.toolchain.split import ExpandedPreamble, InDoubt, expand_preamble
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Compiled, Unit

MAX_PARKED = 8
MAX_PARKED_BYTES = 800 << 20
IDLE_SECONDS = 600.0
_AT_ONCE = 2

_Place = tuple[str, Target]


class _Parking:
    """One head, and a thread that parks a compiler behind it whenever asked. The thread alone cleans up."""

    def __init__(self, unit: Unit, steps: Plan, head: Preamble) -> None:
        self.unit, self.steps, self.head = unit, steps, head
        self.ended = Cancel()
        self.is_wanted = True
        self.is_parking = False
        self.parked: Parked | None = None
        self.size = 0

    def suits(self, unit: Unit, steps: Plan) -> bool:
        ours = self.unit
        return (unit.flags, unit.timeout, unit.folder, steps) == (ours.flags, ours.timeout, ours.folder, self.steps)


class Primer:
    """A Shortcut. It shares the cache with plain compiles, so that a check finds what the server made."""

    cache_space = ""

    def __init__(self, disk: DiskCache | None, idle_seconds: float = IDLE_SECONDS) -> None:
        self._disk, self._idle_seconds = disk, idle_seconds
        self._changed = threading.Condition()
        self._parkings: OrderedDict[_Place, _Parking] = OrderedDict()
        self._turns = threading.Semaphore(_AT_ONCE)
        self._threads: list[threading.Thread] = []
        self._is_closed = False

    def compile(self, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> Compiled | None:
        with cancel.calling(self._wake), self._changed:
            parking = self._parkings.get((str(unit.path), unit.target))
            body = parking.head.body_of(unit.text) if parking and parking.suits(unit, steps) else None
            if parking is None or body is None or not has_passed(steps):
                return None
            # One that is on its way is still ahead of a compiler that has yet to start.
            self._changed.wait_for(lambda: not parking.is_parking or cancel.cancelled)
            cancel.check()
            parked, parking.parked, parking.size = parking.parked, None, 0
        if parked is None:
            return None
        try:
            return parked.compile(body, cancel, low_priority) if parked.expanded.dependencies.are_current() else None
        except (InDoubt, OSError):
            return None
        finally:
            threading.Thread(target=parked.close, daemon=True).start()

    def prime(self, unit: Unit, steps: Plan) -> None:
        place = str(unit.path), unit.target
        with self._changed:
            parking = self._parkings.get(place)
            if parking and parking.suits(unit, steps) and parking.head.body_of(unit.text) is not None:
                self._parkings.move_to_end(place)
                parking.is_wanted = True
                self._changed.notify_all()
                return
        head = find_preamble(unit.text)
        with self._changed:
            self._end(place)
            if head and not self._is_closed:
                self._parkings[place] = parking = _Parking(unit, steps, head)
                self._trim()
                thread = threading.Thread(target=self._serve, args=(place, parking), daemon=True)
                self._threads = [*(each for each in self._threads if each.is_alive()), thread]
                thread.start()

    def release(self, path: os.PathLike[str]) -> None:
        with self._changed:
            for place in [place for place in self._parkings if place[0] == os.fspath(path)]:
                self._end(place)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for place in list(self._parkings):
                self._end(place)
        for thread in self._threads:
            thread.join(2)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _end(self, place: _Place) -> None:
        if parking := self._parkings.pop(place, None):
            parking.ended.cancel()
            self._changed.notify_all()

    def _trim(self) -> None:
        while len(self._parkings) > MAX_PARKED or sum(each.size for each in self._parkings.values()) > MAX_PARKED_BYTES:
            self._end(next(iter(self._parkings)))

    def _serve(self, place: _Place, parking: _Parking) -> None:
        expanded: ExpandedPreamble | None = None
        with ExitStack() as cleanup, suppress(InDoubt, Refused, MissingTool, OSError, Cancelled):
            cleanup.callback(self._vacate, place, parking)
            scratch = cleanup.enter_context(scratch_folder())
            if self_test(parking.unit, parking.steps, self._disk, parking.ended):
                return
            while self._is_asked(parking):
                if self._is_ready(parking):
                    continue
                with self._turns:
                    parking.is_parking = True
                    if expanded is None or not expanded.is_untouched():
                        expanded = expand_preamble(parking.unit, parking.steps, parking.head, scratch, parking.ended)
                    parked = Parked(parking.unit, parking.steps, parking.head, expanded, parking.ended)
                size = _resident_bytes(parked.process_ids)
                with self._changed:
                    parking.parked, parking.size, parking.is_parking = parked, size, False
                    self._trim()
                    self._changed.notify_all()

    def _is_asked(self, parking: _Parking) -> bool:
        """Wait for the next request; False once the parking has ended or idled out."""
        with self._changed:
            self._changed.wait_for(lambda: parking.is_wanted or parking.ended.cancelled, self._idle_seconds)
            is_wanted, parking.is_wanted = parking.is_wanted, False
            return is_wanted and not parking.ended.cancelled

    def _is_ready(self, parking: _Parking) -> bool:
        """Whether a usable compiler waits already. One that is of no use is ended."""
        parked = parking.parked
        if parked is None or (parked.is_alive() and parked.expanded.dependencies.are_current()):
            return parked is not None
        with self._changed:
            parked, parking.parked = parking.parked, None
        if parked:
            parked.close()
        return False

    def _vacate(self, place: _Place, parking: _Parking) -> None:
        with self._changed:
            if self._parkings.get(place) is parking:
                del self._parkings[place]
            parked, parking.parked, parking.is_parking = parking.parked, None, False
            self._changed.notify_all()
        if parked:
            parked.close()


def _resident_bytes(process_ids: list[int]) -> int:
    total = 0
    for each in process_ids:
        with suppress(psutil.Error):
            leader = psutil.Process(each)
            total += sum(member.memory_info().rss for member in (leader, *leader.children()))
    return total
