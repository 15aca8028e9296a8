"""Answer trials until the line closes or the context is lost."""

import os
from multiprocessing.connection import Connection

from warplens.tune.worker.bench import Bench
from warplens.tune.worker.driver import DriverError, Gpu
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.messages import Busy, Failed, Timed


def serve(descriptor: int, ordinal: int, scratch: str) -> None:
    os.set_inheritable(descriptor, False)
    line = Connection(descriptor)
    is_candidate = False

    def tell(busy: Busy) -> None:
        nonlocal is_candidate
        is_candidate = busy.is_candidate
        line.send(busy)

    gpu = Gpu(ordinal)
    bench = Bench(gpu, line.recv(), tell, scratch)
    line.send(None)
    while True:
        reply: Timed | Failed
        try:
            trial = line.recv()
        except EOFError:
            os._exit(0)
        try:
            reply = bench.run(trial)
        except (Fault, DriverError, MemoryError) as fault:
            reply = Failed(str(fault) or "runs out of memory", is_candidate, is_fatal=gpu.is_lost())
        line.send(reply)
