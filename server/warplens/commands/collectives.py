"""`warplens collectives`: test this machine's own MPI, gloo and NCCL."""

import os
from collections.abc import Mapping
from functools import cache, partial

from warplens.commands.context import Context, Json
from warplens.commands.run_options import launcher_option, new_report, project_of, read_options
from warplens.commands.run_report import OnResult, Report, ignore
from warplens.model import UserError
from warplens.project.settings import find_settings
from warplens.runs.collectives import BACKENDS, OPS, Collectives, parse_sizes
from warplens.runs.job import SuiteRun
from warplens.runs.launchers import resolve_launcher
from warplens.runs.results import Result, Test, Verdict
from warplens.runs.selection import Selection
from warplens.runs.suites import Suite, read_ranks, read_timeout

DEFAULT_RANKS = (1, 2, 4)
DEFAULT_BYTES = "8:64M"
DEFAULT_TIMEOUT = 120
SHARED_GPU = "with --share-gpu the ranks take turns on one GPU and talk through sockets: the timings mean nothing"


def execute(arguments: Mapping[str, object], context: Context) -> Json:
    return run_collectives(arguments, context).json()


def run_collectives(arguments: Mapping[str, object], context: Context, on_result: OnResult = ignore) -> Report:
    options = read_options(arguments, ("backend", "op", "bytes", "share-gpu", "timeout"), ("op",))
    context.require_trust("Testing collectives")
    report = new_report(options, context, on_result)
    ops = tuple(dict.fromkeys(options.each("op", str))) or OPS
    if unknown := [op for op in ops if op not in OPS]:
        raise options.error("op", f"must be one of {', '.join(OPS)}, not {unknown[0]!r}")
    sizes = parse_sizes(str(options.values.get("bytes") or DEFAULT_BYTES))
    share_gpu, launcher = bool(options.get("share-gpu", bool)), launcher_option(options, context.folder)
    asked = options.choice("backend", BACKENDS) or ("nccl" if share_gpu else None)
    if share_gpu and asked != "nccl":
        raise UserError(f"--share-gpu is for the backend 'nccl', not '{asked}'")
    if share_gpu:
        report.remarks.append(SHARED_GPU)
    ranks, timeout = read_ranks(options) or DEFAULT_RANKS, read_timeout(options) or DEFAULT_TIMEOUT
    project = project_of(find_settings(context.folder), context)
    for backend in [asked] if asked else [name for name in BACKENDS if (name, launcher) != ("mpi", "torchrun")]:
        collectives = Collectives(backend, ops, sizes, share_gpu)
        suite = Suite(
            name=backend,
            runner="collectives",
            folder=context.folder,
            kind="collectives",
            launcher=launcher or ("mpi" if backend == "mpi" else "torchrun"),
            requires=collectives.requirements(),
            timeout=timeout,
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
        for count in ranks:
            job = SuiteRun(suite, count, find_worker, Selection(), report, context.cancel)
            (job.list_tests if report.listing else job.run)()
    return report
