"""`warplens collectives`: test this machine's own MPI, gloo and NCCL."""

import os
from functools import cache, partial

from warplens.commands.context import Context
from warplens.commands.run_options import RunOptions, project_of
from warplens.commands.run_report import NO_HOOKS, RunHooks, RunReport
from warplens.model import UserError
from warplens.project.schema import Text
from warplens.project.settings import find_settings
from warplens.project.suite_tables import Timeout, distinct_ranks
from warplens.runs.collectives import BACKENDS, OPS, Collectives, parse_sizes
from warplens.runs.job import SuiteRun
from warplens.runs.launchers import resolve_launcher
from warplens.runs.results import Test, TestResult, TestVerdict
from warplens.runs.selection import Selection
from warplens.runs.suites import Suite

DEFAULT_RANKS = (1, 2, 4)
DEFAULT_BYTES = "8:64M"
DEFAULT_TIMEOUT = 120
SHARED_GPU = "with --share-gpu the ranks take turns on one GPU and talk through sockets: the timings mean nothing"


class CollectivesOptions(RunOptions, frozen=True):
    backend: Text | None = None
    op: tuple[Text, ...] = ()
    bytes: Text | int = DEFAULT_BYTES
    share_gpu: bool = False
    timeout: Timeout = DEFAULT_TIMEOUT

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, value, known in (("backend", self.backend, BACKENDS), *(("op", each, OPS) for each in self.op)):
            if value is not None and value not in known:
                raise ValueError(f"'{key}' must be one of {', '.join(known)}, not {value!r}")


OPTIONS = CollectivesOptions


def run(options: CollectivesOptions, context: Context, hooks: RunHooks = NO_HOOKS) -> RunReport:
    context.require_trust("Testing collectives")
    share_gpu, launcher = options.share_gpu, options.chosen_launcher(context.folder)
    report = RunReport(context, hooks, options.listing, options.fail_on_skip, remarks=[SHARED_GPU] * share_gpu)
    ops, sizes = tuple(dict.fromkeys(options.op)) or OPS, parse_sizes(str(options.bytes or DEFAULT_BYTES))
    asked = options.backend or ("nccl" if share_gpu else None)
    if share_gpu and asked != "nccl":
        raise UserError(f"--share-gpu is for the backend 'nccl', not '{asked}'")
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
            timeout=options.timeout,
        )
        find_harness, harness = cache(partial(collectives.harness, suite, project)), None
        try:
            harness = find_harness()
            resolve_launcher(suite.launcher, {**os.environ, **harness.env}, suite.folder, harness.python.path)
        except UserError as missing:
            # What was asked for by name must be there; of the rest, a machine has what it has.
            if asked or (launcher and harness):
                raise
            report.expect(1)
            report.finished(
                TestResult(backend, suite.kind, None, Test(backend, backend), TestVerdict("skipped", str(missing)))
            )
            continue
        for count in distinct_ranks(options.ranks) or DEFAULT_RANKS:
            job = SuiteRun(suite, count, find_harness, Selection(ids=frozenset(ops)), report, context.cancel)
            (job.list_tests if report.listing else job.run)()
    return report
