"""`warplens collectives`: test this machine's own MPI, gloo and NCCL."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial

from warplens.commands.context import Context
from warplens.commands.run_options import RunOptions, project_of, read_running
from warplens.commands.run_report import OnResult, RunReport, ignore
from warplens.model import UserError
from warplens.project.settings import find_settings
from warplens.runs.collectives import BACKENDS, OPS, Collectives, parse_sizes
from warplens.runs.job import SuiteRun
from warplens.runs.launchers import resolve_launcher
from warplens.runs.results import Result, Test, Verdict
from warplens.runs.selection import Selection
from warplens.runs.suites import Suite, read_timeout

DEFAULT_RANKS = (1, 2, 4)
DEFAULT_BYTES = "8:64M"
DEFAULT_TIMEOUT = 120
SHARED_GPU = "with --share-gpu the ranks take turns on one GPU and talk through sockets: the timings mean nothing"


@dataclass(frozen=True, slots=True)
class CollectivesOptions:
    running: RunOptions
    backend: str | None
    ops: tuple[str, ...]
    sizes: tuple[int, ...]
    share_gpu: bool
    timeout: float


def read_options(arguments: Mapping[str, object], context: Context) -> CollectivesOptions:
    running, table = read_running(
        arguments, ("backend", "op", "bytes", "share-gpu", "timeout"), ("op",), context.folder
    )
    ops = tuple(dict.fromkeys(table.each("op", str))) or OPS
    if unknown := [op for op in ops if op not in OPS]:
        raise table.error("op", f"must be one of {', '.join(OPS)}, not {unknown[0]!r}")
    sizes, share_gpu = parse_sizes(str(table.values.get("bytes") or DEFAULT_BYTES)), bool(table.get("share-gpu", bool))
    backend = table.choice("backend", BACKENDS) or ("nccl" if share_gpu else None)
    if share_gpu and backend != "nccl":
        raise UserError(f"--share-gpu is for the backend 'nccl', not '{backend}'")
    return CollectivesOptions(running, backend, ops, sizes, share_gpu, read_timeout(table) or DEFAULT_TIMEOUT)


def run(options: CollectivesOptions, context: Context, on_result: OnResult = ignore) -> RunReport:
    context.require_trust("Testing collectives")
    running, asked, launcher = options.running, options.backend, options.running.launcher
    report = RunReport(
        context, on_result, running.listing, running.fail_on_skip, remarks=[SHARED_GPU] * options.share_gpu
    )
    project = project_of(find_settings(context.folder), context)
    for backend in [asked] if asked else [name for name in BACKENDS if (name, launcher) != ("mpi", "torchrun")]:
        collectives = Collectives(backend, options.ops, options.sizes, options.share_gpu)
        suite = Suite(
            name=backend,
            runner="collectives",
            folder=context.folder,
            kind="collectives",
            launcher=launcher or ("mpi" if backend == "mpi" else "torchrun"),
            requires=collectives.requirements(),
            timeout=options.timeout,
        )
        find_worker, worker = cache(partial(collectives.worker, suite, project)), None
        try:
            worker = find_worker()
            resolve_launcher(suite.launcher, {**os.environ, **worker.env}, suite.folder, worker.python.path)
        except UserError as missing:
            # What was asked for by name must be there; of the rest, a machine has what it has.
            if asked or (launcher and worker):
                raise
            report.expect(1)
            report.finished(Result(backend, suite.kind, None, Test(backend, backend), Verdict("skipped", str(missing))))
            continue
        for count in running.ranks or DEFAULT_RANKS:
            job = SuiteRun(suite, count, find_worker, Selection(), report, context.cancel)
            (job.list_tests if report.listing else job.run)()
    return report
