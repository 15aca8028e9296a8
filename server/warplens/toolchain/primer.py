"""Keep a bounded number of parked compilers, one for each file and target that was compiled lately."""

import os
import threading
from collections import OrderedDict
from contextlib import ExitStack, suppress

import psutil

from warplens.code.targets import Target
from warplens.process import Cancel, Cancelled, scratch_folder
from warplens.source.head import Head, find_head
from warplens.toolchain.cache import DiskCache
from warplens.toolchain.locate import MissingTool
from warplens.toolchain.parked import Parked
from warplens.toolchain.selftest import has_passed, self_test
from warplens.toolchain.split import ExpandedHead, InDoubt, expand_head
from warplens.toolchain.steps import Plan, Refused
from warplens.toolchain.unit import Compiled, Unit

MAX_PARKED = 8
MAX_PARKED_BYTES = 800 << 20
IDLE_SECONDS = 600.0
_AT_ONCE = 2

_Place = tuple[str, Target]


class _Parking:
    """One head, and a thread that parks a compiler behind it whenever asked. The thread alone cleans up."""

    def __init__(self, unit: Unit, steps: Plan, head: Head) -> None:
        self.unit, self.steps, self.head = unit, steps, head
        self.ended = Cancel()
        self.is_wanted = True
        self.is_parking = False
        self.parked: Parked | None = None
        self.size = 0

    def suits(self, unit: Unit, steps: Plan) -> bool:
        return (unit.flags, unit.timeout, unit.folder, steps) == (
            self.unit.flags,
            self.unit.timeout,
            self.unit.folder,
            self.steps,
        )


class Primer:
    """A Shortcut. It shares the cache with plain compiles, so that a check finds what the server made."""

    cache_space = ""

    def __init__(self, disk: DiskCache | None, idle_seconds: float = IDLE_SECONDS) -> None:
        self._disk, self._idle_seconds = disk, idle_seconds
        self._changed = threading.Condition()
        self._seats: OrderedDict[_Place, _Parking] = OrderedDict()
        self._turns = threading.Semaphore(_AT_ONCE)
        self._threads: list[threading.Thread] = []
        self._is_closed = False

    def compile(self, unit: Unit, steps: Plan, cancel: Cancel, low_priority: bool) -> Compiled | None:
        with cancel.calling(self._wake), self._changed:
            seat = self._seats.get((str(unit.path), unit.target))
            body = seat.head.body_of(unit.text) if seat and seat.suits(unit, steps) else None
            if seat is None or body is None or not has_passed(steps):
                return None
            # One that is on its way is still ahead of a compiler that has yet to start.
            self._changed.wait_for(lambda: not seat.is_parking or cancel.cancelled)
            cancel.check()
            parked, seat.parked, seat.size = seat.parked, None, 0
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
            seat = self._seats.get(place)
            if seat and seat.suits(unit, steps) and seat.head.body_of(unit.text) is not None:
                self._seats.move_to_end(place)
                seat.is_wanted = True
                self._changed.notify_all()
                return
        head = find_head(unit.text)
        with self._changed:
            self._end(place)
            if head and not self._is_closed:
                self._seats[place] = seat = _Parking(unit, steps, head)
                self._trim()
                thread = threading.Thread(target=self._serve, args=(place, seat), daemon=True)
                self._threads = [*(each for each in self._threads if each.is_alive()), thread]
                thread.start()

    def release(self, path: os.PathLike[str]) -> None:
        with self._changed:
            for place in [place for place in self._seats if place[0] == os.fspath(path)]:
                self._end(place)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for place in list(self._seats):
                self._end(place)
        for thread in self._threads:
            thread.join(2)

    def parked_process_ids(self) -> list[int]:
        with self._changed:
            return [each for seat in self._seats.values() if seat.parked for each in seat.parked.process_ids]

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _end(self, place: _Place) -> None:
        if seat := self._seats.pop(place, None):
            seat.ended.cancel()
            self._changed.notify_all()

    def _trim(self) -> None:
        while len(self._seats) > MAX_PARKED or sum(seat.size for seat in self._seats.values()) > MAX_PARKED_BYTES:
            self._end(next(iter(self._seats)))

    def _serve(self, place: _Place, seat: _Parking) -> None:
        expanded: ExpandedHead | None = None
        with ExitStack() as cleanup, suppress(InDoubt, Refused, MissingTool, OSError, Cancelled):
            cleanup.callback(self._vacate, place, seat)
            scratch = cleanup.enter_context(scratch_folder())
            if self_test(seat.unit, seat.steps, self._disk, seat.ended):
                return
            while self._is_asked(seat):
                if self._is_ready(seat):
                    continue
                with self._turns:
                    seat.is_parking = True
                    if expanded is None or not expanded.is_untouched():
                        expanded = expand_head(seat.unit, seat.steps, seat.head, scratch, seat.ended)
                    parked = Parked(seat.unit, seat.steps, seat.head, expanded, seat.ended)
                size = _resident_bytes(parked.process_ids)
                with self._changed:
                    seat.parked, seat.size, seat.is_parking = parked, size, False
                    self._trim()
                    self._changed.notify_all()

    def _is_asked(self, seat: _Parking) -> bool:
        """Wait for the next request; False once the seat has ended or idled out."""
        with self._changed:
            self._changed.wait_for(lambda: seat.is_wanted or seat.ended.cancelled, self._idle_seconds)
            is_wanted, seat.is_wanted = seat.is_wanted, False
            return is_wanted and not seat.ended.cancelled

    def _is_ready(self, seat: _Parking) -> bool:
        """Whether a usable compiler waits already. One that is of no use is ended."""
        parked = seat.parked
        if parked is None or (parked.is_alive() and parked.expanded.dependencies.are_current()):
            return parked is not None
        with self._changed:
            parked, seat.parked = seat.parked, None
        if parked:
            parked.close()
        return False

    def _vacate(self, place: _Place, seat: _Parking) -> None:
        with self._changed:
            if self._seats.get(place) is seat:
                del self._seats[place]
            parked, seat.parked, seat.is_parking = seat.parked, None, False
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
