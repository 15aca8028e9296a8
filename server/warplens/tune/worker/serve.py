"""Answer trials until the line closes or the context is lost."""

import os
import pickle
import sys
from multiprocessing.connection import Connection

from warplens.tune.worker.bench import Bench, prepare
from warplens.tune.worker.buffers import Buffers
from warplens.tune.worker.driver import DriverError, Gpu, call
from warplens.tune.worker.faults import Fault
from warplens.tune.worker.messages import LAUNCHED, Busy, Failed, Timed
from warplens.tune.worker.runners import runner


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


def launch_once(path: str, ordinal: int) -> None:
    """Make the call that is pickled there, and launch nothing else, for a tool that watches this process."""
    with open(path, "rb") as file:
        wanted = pickle.load(file)
    try:
        gpu = Gpu(ordinal)
        buffers = Buffers(gpu).of(wanted)
        with runner(gpu, wanted, buffers) as ready:
            prepare(buffers, ready, 0)
            ready.run()
            call("cuCtxSynchronize")
    except (Fault, DriverError) as fault:
        sys.exit(f"it {fault}")
    print(LAUNCHED, flush=True)
