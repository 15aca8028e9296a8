"""`warplens tune`."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field
from msgspec.structs import asdict

from warplens.analysis.file_options import read_file_options
from warplens.analysis.inputs import Request, load
from warplens.commands.compiling import CompileOptions, Compiling
from warplens.commands.context import Context, Json, counted
from warplens.commands.diagnostics import diagnostic_json
from warplens.commands.tune_devices import chosen_gpu, local_gpus, named_device, stand_in, worker_python
from warplens.devices import Device
from warplens.model import Code, Diagnostic, Severity, Span, UserError
from warplens.project.build import build_for
from warplens.project.schema import Seconds, Text
from warplens.source.document import Document
from warplens.source.text import Unreadable
from warplens.source.tuning.space import LineError
from warplens.source.tuning.spec import Instance
from warplens.structs import replace
from warplens.toolchain.builder import Job
from warplens.toolchain.locate import find_nvcc
from warplens.tune import header
from warplens.tune.compilers import Compilers
from warplens.tune.gpu import Worker, compile_checks
from warplens.tune.planning import (
    RowPlan,
    file_errors,
    file_key,
    hooks_of,
    kernel_errors,
    rows_of,
    target_for,
    tuned_instances,
)
from warplens.tune.results import Candidate, Row, RowKey, Standing
from warplens.tune.sanitizer import find_sanitizer
from warplens.tune.screening import Workshop
from warplens.tune.shares import ALONE, Share
from warplens.tune.store import locked, read_store, store_path, write_atomically
from warplens.tune.stored import winners_in
from warplens.tune.tuner import TuneAction, Tuner, Wishes

_Duration = Annotated[
    str, Meta(pattern=r"^(?=.*[1-9])[0-9]{1,6}(\.[0-9]+)? ?[smh]?\Z", description="a time such as 60s")
]
_Percentage = Annotated[str, Meta(pattern=r"^[0-9]{1,6}(\.[0-9]+)? ?%\Z", description="a percentage such as 5%")]


class TuneOptions(CompileOptions, frozen=True):
    plan: bool = False
    device: Text | None = None
    include_library: bool = False
    verify: bool = False
    margin: _Percentage = "5%"
    header: Text | None = None
    timeout: Seconds | None = None
    trials: Annotated[int, Meta(ge=1, description="a whole number from 1 up")] | None = None
    budget: _Duration | Seconds | None = None
    count: bool = False
    sanitize: bool = False

    def task(self, context: Context) -> "TuneTask":
        compiling = self.resolve(context)
        if len(compiling.paths) != 1 or os.path.isdir(compiling.paths[0]):
            raise UserError("name one file to tune; `warplens test --kind tuning` verifies a whole project")
        ((path, _),) = compiling.files(context)
        if self.plan and self.verify:
            raise UserError("--verify times the candidates, so it can't go with --plan")
        if self.count and not self.plan:
            raise UserError("--count goes with --plan")
        if self.verify and (self.trials or self.budget):
            raise UserError("--verify takes no --trials or --budget: a searched winner meets its stored runners-up")
        action = TuneAction.PLAN if self.plan else TuneAction.VERIFY if self.verify else TuneAction.TUNE
        wishes = Wishes(
            action,
            self.include_library,
            margin=float(self.margin[:-1]) / 100,
            timeout=self.timeout,
            trials=self.trials,
            deadline=time.monotonic() + _seconds(self.budget) if self.budget else None,
            only_counts=self.count,
            sanitize=self.sanitize,
        )
        return TuneTask(path, compiling, wishes, self.device)


OPTIONS = TuneOptions


def _seconds(duration: str | float) -> float:
    return float(str(duration).rstrip("smh")) * {"m": 60, "h": 3600}.get(str(duration)[-1], 1)


class TuneReport(Struct):
    path: Path
    action: TuneAction
    device: str | None = None
    rows: list[Row] = field(default_factory=list)
    found: list[Diagnostic] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    written: list[Path] = field(default_factory=list)
    left_to_others: int = 0
    """The rows that other tasks of the same launcher take."""

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(dict.fromkeys(self.found))

    @property
    def ok(self) -> bool:
        has_failed = any(row.problem for row in self.rows) or any(each.is_error for each in self.found)
        return bool(self.rows or self.left_to_others) and not has_failed

    @property
    def headline(self) -> str:
        counts = Counter(each.status.value for row in self.rows for each in row.candidates)
        outcomes = dict.fromkeys(row.problem or (row.selected.id if row.selected else "") for row in self.rows)
        return "; ".join([counted(counts) or "nothing was tuned", *filter(None, outcomes), *self.notes])


class TuneTask(Struct, frozen=True):
    """One file, and what to do with it."""

    path: Path
    compiling: Compiling
    wishes: Wishes
    device: str | None = None
    wants: Callable[[RowKey], bool] = lambda key: True
    on_row: Callable[[Row], None] = lambda row: None
    share: Share = ALONE


def run(
    options: TuneOptions, context: Context, on_row: Callable[[Row], None] = lambda row: None, share: Share = ALONE
) -> TuneReport:
    task = replace(options.task(context), on_row=on_row, share=share)
    output = _header_path(options.header, task.path, context)
    report = tune_file(task, context)
    if output and report.ok and report.rows:
        # Of several tasks, the last to write has then read every winner.
        with locked(store_path(task.path)) if share.count > 1 else nullcontext():
            _write_header(output, load(task.compiling.request(task.path, context)), report)
    elif output and not report.ok:
        report.notes.append(f"{context.shown(output)} was not written, since the run failed")
    return report


def _header_path(name: str | None, source: Path, context: Context) -> Path | None:
    if not name:
        return None
    path = context.folder / name
    if os.path.realpath(path) in map(os.path.realpath, (source, store_path(source))):
        raise UserError(f"--header would overwrite {name}; name a file of its own")
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise UserError(f"--header {name}: {'is a folder' if os.path.isdir(path) else 'its folder does not exist'}")
    return path


def _write_header(path: Path, document: Document, report: TuneReport) -> None:
    winners = winners_in(document, store_path(document.path))
    if not winners:
        raise UserError(f"no winner of {document.path.name} is stored, so there is no header to write; tune it first")
    verified = {row.key for row in report.rows if row.selected}
    report.notes += (
        f"the source has changed since {each.key.title} was tuned on {each.key.device}"
        for _, each, is_stale in winners
        if is_stale and each.key not in verified
    )
    try:
        write_atomically(path, header.header_text(each for _, each, _ in winners))
    except OSError as error:
        raise UserError(f"{path} can't be written: {error.strerror}") from None
    report.written.append(path)


def tune_file(task: TuneTask, context: Context, gpus: Sequence[Device] | None = None) -> TuneReport:
    """`gpus` are this machine's, if the caller has looked already."""
    report = TuneReport(task.path, task.wishes.action)
    if task.wishes.action is not TuneAction.PLAN:
        context.require_trust("Tuning")
    named = named_device(task.device) if task.device and task.wishes.action is TuneAction.PLAN else None
    report.device = named.name if named else None
    request = task.compiling.request(task.path, context)
    try:
        document = load(request)
    except Unreadable as problem:
        report.found.append(Diagnostic(task.path, Span(1), Severity.ERROR, Code.UNREADABLE, str(problem)))
        return report
    if instances := sound_instances(document, task.compiling.kernels, report.found):
        _tune(task, replace(request, text=document.text), instances, report, context, named, gpus)
    return report


def sound_instances(document: Document, wanted: Sequence[str], errors: list[Diagnostic]) -> list[Instance]:
    """The kernels to tune, less those with mistakes, which join `errors`."""

    def nothing(message: str) -> Diagnostic:
        return document.error(document.lines.whole(1), Code.NOTHING_TUNED, message)

    errors += file_errors(document)
    is_file_sound, instances = not errors, tuned_instances(document, wanted)
    missing = [name for name in wanted if not tuned_instances(document, [name])]
    errors += (nothing(f"no kernel named '{name}' has TUNE lines to tune by") for name in missing)
    if not instances and not errors:
        errors.append(nothing("no kernel of this file has TUNE lines, such as '// TUNE: BX = 16, 32'"))
    own = {each: kernel_errors(each.spec, document) for each in instances}
    errors += (error for each in own.values() for error in each)
    return [each for each in instances if is_file_sound and not own[each]]


def _tune(
    task: TuneTask,
    request: Request,
    instances: list[Instance],
    report: TuneReport,
    context: Context,
    device: Device | None,
    gpus: Sequence[Device] | None,
) -> None:
    document, action = load(request), task.wishes.action
    project, builder, store = (
        build_for(task.path, request.choices),
        task.compiling.builder(context),
        store_path(task.path),
    )
    nvcc = None if task.wishes.only_counts else find_nvcc(project.nvcc, project.nvcc_origin)
    report.found += (
        Diagnostic(task.path, document.lines.whole(1), level, Code.SETTINGS, text) for level, text in project.notes
    )
    stored = {} if action is TuneAction.PLAN else read_store(store)
    if action is TuneAction.TUNE and not os.access(os.path.dirname(os.path.realpath(store)), os.W_OK):
        raise UserError(f"{store} can't be written: its folder is missing or read-only")
    if action is TuneAction.TUNE and task.wishes.searches and not find_spec("sklearn"):
        raise UserError("a search needs scikit-learn; install warplens with its extra `gpu`")
    combinations = sum(spec.combinations for each in instances for spec in each.spec.with_helpers)
    expected = 0 if task.wishes.only_counts else combinations
    context.progress(0, 0, "starting")
    with ExitStack() as running:
        compilers = running.enter_context(Compilers(builder, context.cancel, expected, not task.compiling.no_cache))
        gpus = [] if device else local_gpus(context) if gpus is None else gpus
        if not device and not gpus and action is TuneAction.PLAN:
            device = stand_in([*read_file_options(document).targets, *project.targets])
            report.notes.append(f"no GPU was found, so this is the plan for the {device.name}; --device names another")
        device = device or chosen_gpu(gpus, task.device, task.share.local)
        report.device = device.name
        asked = request.choices.command_line.arch if request.choices.command_line else ()
        request = replace(request, targets=(target_for(document, device, asked),))
        shop = Workshop(document, request, device, compilers, report.found)
        plans = [each for each in _plans(instances, shop, file_key(task.path, store)) if task.wants(each.key)]
        if task.share.count > 1:
            everyones, plans = len(plans), plans[task.share.index :: task.share.count]
            report.left_to_others = everyones - len(plans)
            report.notes.append(
                f"task {task.share.index + 1} of {task.share.count} took {len(plans)} of {everyones} row(s)"
            )
        worker, verified = (
            None,
            [stored[each.key] for each in plans if action is TuneAction.VERIFY and each.key in stored],
        )
        if nvcc and ((plans and action is TuneAction.TUNE) or verified):
            sanitizes = task.wishes.sanitize or any(each.sanitized for each in verified)
            sanitizer, turn = find_sanitizer(nvcc) if sanitizes else "", task.share.turns_on(device)
            has_hooks = any(any(hooks_of(each.spec)) for each in instances)
            python = worker_python(project.settings, has_hooks, context)
            pool = running.enter_context(ThreadPoolExecutor(1))
            checks = pool.submit(compile_checks, request, builder, Job(context.cancel))
            ordinal, folder = gpus.index(device), task.path.parent
            worker = running.enter_context(
                Worker(python, ordinal, folder, checks.result, context.cancel, sanitizer, turn)
            )
        for row in Tuner(shop, task.wishes, store, stored, worker, context.progress).rows(plans):
            report.rows.append(row)
            if action is TuneAction.TUNE and row.selected and store not in report.written:
                report.written.append(store)
            task.on_row(row)


def _plans(instances: list[Instance], shop: Workshop, file: str) -> list[RowPlan]:
    plans: dict[RowKey, RowPlan] = {}
    for instance in instances:
        try:
            for plan in rows_of(instance, shop.device, file):
                if plans.setdefault(plan.key, plan) is not plan:
                    problem = f"another kernel named '{instance.name}' has TUNE lines too; tune only one of them"
                    raise LineError(instance.spec.directives[0], problem)
        except LineError as error:
            shop.error(error)
    return list(plans.values())


def to_json(report: TuneReport, context: Context) -> Json:
    return {
        "version": 1,
        "device": report.device,
        "action": report.action.value,
        "ok": report.ok,
        "rows": [_row_json(row, context.shown(report.path)) for row in report.rows],
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
        "notes": report.notes,
        "written": [context.shown(path) for path in report.written],
    }


def _row_json(row: Row, path: str) -> Json:
    return {
        "path": path,
        "line": row.line,
        "kernel": row.key.kernel,
        "size": dict(row.key.size),
        "mode": row.key.mode,
        "arch": row.arch,
        "selected": row.selected.id if row.selected else None,
        "stored": row.stored,
        "problem": row.problem,
        "seconds": round(row.seconds, 3),
        "space": asdict(row.extent) if row.extent else None,
        "search": {"tried": len(row.candidates), "of": row.extent.configurations}
        if row.extent and row.is_searched
        else None,
        "candidates": [_candidate_json(each) for each in row.candidates],
    }


def _candidate_json(candidate: Candidate) -> Json:
    found: Json = {"id": candidate.id, "config": candidate.config.values, "status": candidate.status.value}
    if candidate.status is Standing.APPROVED:
        found |= {
            "median_ms": candidate.median_ms,
            "samples": len(candidate.times_ms),
            "max_error": candidate.max_error,
        }
    elif candidate.status is Standing.REJECTED:
        found["reason"] = candidate.reason
    if used := candidate.resources:
        found["resources"] = {"regs": used.regs, "spills": used.spills, "stack": used.stack, "smem": used.smem}
    return found
