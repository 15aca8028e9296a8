"""`warplens diff`."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec import Struct
from msgspec.structs import asdict

from warplens.commands.compiling import CompileOptions, Compiling
from warplens.commands.context import Context, Json, counted
from warplens.commands.diagnostics import diagnostic_json
from warplens.diff.git import Repository
from warplens.diff.revisions import RevisionDiff
from warplens.diff.sides import Checkout, Side
from warplens.model import Code, Diagnostic, Severity, Span, UserError
from warplens.process import scratch_folder
from warplens.project.files import is_header
from warplens.project.schema import Text
from warplens.structs import replace

if TYPE_CHECKING:
    from warplens.diff.changes import Change

_BUILT_SUFFIXES = (".ptx", ".cubin", ".fatbin", ".o", ".obj", ".a", ".so")


class DiffOptions(CompileOptions, frozen=True):
    old: Text | None = None
    new: Text | None = None
    code: Literal["ptx", "sass"] | None = None
    fail_on: Literal["change", "regression"] | None = None


OPTIONS = DiffOptions


class DiffReport(Struct, frozen=True):
    options: DiffOptions
    titles: tuple[str, str]
    changes: Sequence["Change"] = ()
    """The worst first."""
    diagnostics: Sequence[Diagnostic] = ()
    compiled: Sequence[Path] = ()
    root: Path | None = None
    """Of the repository."""

    @property
    def summary(self) -> dict[str, int]:
        found = Counter(each.status.value for each in self.changes)
        counts = {status: found[status] for status in ("changed", "added", "removed", "same")}
        return {**counts, "regressed": sum(bool(each.regressions) for each in self.changes)}

    @property
    def ok(self) -> bool:
        """Under --fail-on, what couldn't be compared fails too."""
        counts, fail_on = self.summary, self.options.fail_on
        failing = {"change": len(self.changes) - counts["same"], "regression": counts["regressed"], None: 0}[fail_on]
        return not failing and not any(each.is_error or (fail_on and self._is_gap(each)) for each in self.diagnostics)

    @staticmethod
    def _is_gap(diagnostic: Diagnostic) -> bool:
        return diagnostic.code is Code.NOT_COMPARED

    @property
    def headline(self) -> str:
        counts = self.summary
        regressed, gaps = counts.pop("regressed"), len({each.path for each in self.diagnostics if self._is_gap(each)})
        parts = [counted({name: count for name, count in counts.items() if count})] if self.changes else []
        parts += [f"{regressed} with regressions"] * bool(regressed)
        parts += [f"{gaps} file{'s' * (gaps > 1)} not compared"] * bool(gaps)
        if not parts and any(each.is_error for each in self.diagnostics):
            return "nothing was compared"
        return "; ".join(parts) or "the change reaches no kernel"


def run(asked: DiffOptions, context: Context) -> DiffReport:
    options = asked.resolve(context)
    words = [word for word in (asked.old, asked.new) if word]
    files = [word for word in words if os.path.isfile(context.folder / word)]
    if len(files) == 2:
        report = _between_files(asked, options, context)
    elif missing := [word for word in words if word not in files and (files or word.endswith(_BUILT_SUFFIXES))]:
        raise UserError(f"{missing[0]}: no such file; name two built files, or git revisions")
    else:
        report = _between_revisions(asked, options, context)
    return replace(report, changes=_in_order(report.changes))


def _between_files(asked: DiffOptions, options: Compiling, context: Context) -> DiffReport:
    from warplens.diff.binaries import BuiltFiles
    from warplens.diff.changes import compare
    from warplens.diff.linking import linked
    from warplens.project.cache import DiskCache, cache_folder
    from warplens.toolchain.builder import Job
    from warplens.toolchain.locate import NoToolchain, find_nvcc

    titles, given = (asked.old or "", asked.new or ""), options.choices.command_line
    assert given is not None
    if source := next((each for each in titles if each.endswith(".cu") or is_header(Path(each))), None):
        raise UserError(f"{source} is a source, and holds no device code yet; name built files, or use --path {source}")
    if options.variants:
        raise UserError("built files have no variants; leave out --variant")
    try:
        nvcc = find_nvcc(given.nvcc, given.origin)
    except NoToolchain:
        nvcc = None
    disk = None if options.no_cache else DiskCache(cache_folder())
    reader = BuiltFiles(nvcc, given.arch, options.builder(context), disk, Job(context.cancel))
    context.progress(0, 2, "reading")
    old, new = (reader.kernels(context.folder / each, each) for each in titles)
    changes = linked(compare([replace(each, file=new[0].file) for each in old], new))
    wanted, unknown = _of_kernels(changes, options.kernels)
    return DiffReport(asked, titles, wanted, [_none_named("kernel", name, context) for name in unknown])


def _between_revisions(asked: DiffOptions, options: Compiling, context: Context) -> DiffReport:
    context.require_trust("Comparing revisions")
    if asked.old and os.path.isfile(context.folder / asked.old) and os.path.splitext(asked.old)[1]:
        raise UserError(f"{asked.old} is a file; name a second built file, or compare a source by --path {asked.old}")
    first = options.paths[0] if options.paths else context.folder
    start = context.folder if first.is_relative_to(context.folder) and context.builder is None else first
    repository = Repository.around(next(each for each in (start, *start.parents) if each.is_dir()), context.cancel)
    sides = _sides(asked, repository, context)
    paths = [
        os.path.relpath(os.path.realpath(each.parent) + f"/{each.name}", repository.root) for each in options.paths
    ]
    for path, name in zip(options.paths, paths, strict=True):
        is_known = any(each == name or each.startswith(f"{name}/") for side in sides for each in side.listing.blobs)
        if name.split("/")[0] == ".." or not (is_known or os.path.exists(path)):
            raise UserError(f"{context.shown(path)}: no such file or folder in {sides[0].title} or {sides[1].title}")
    with scratch_folder() as scratch:
        diff, changes = RevisionDiff(sides, options.choices, paths, scratch, options.variants), []
        if reached := diff.reached():
            from warplens.toolchain.builder import Job

            changes = diff.changes(reached, options.builder(context), Job(context.cancel), context.progress)
        changes, unknown = _of_kernels(changes, options.kernels)
        # A kernel that the change doesn't reach is not among those compiled.
        unknown = [name for name in unknown if not diff.mentions(name.partition("<")[0].rpartition("::")[2].strip())]
    diagnostics = [*diff.diagnostics, *(_none_named("kernel", name, context) for name in unknown)]
    unknown = [name for name in options.variants if diff.compiled and name not in diff.variant_names]
    diagnostics += (_none_named("variant", name, context) for name in unknown)
    compiled = [repository.root / name for name in diff.compiled]
    return DiffReport(asked, (sides[0].title, sides[1].title), changes, diagnostics, compiled, repository.root)


def _sides(asked: DiffOptions, repository: Repository, context: Context) -> tuple[Side, Side]:
    old, new = asked.old or "HEAD", asked.new
    first, dots, second = old.partition("..." if "..." in old else "..")
    if dots and not new:
        old, new = first or "HEAD", second or "HEAD"
    start = repository.merge_base(old, new) if dots == "..." and new and not asked.new else repository.resolve(old)
    end, checkout = new and repository.resolve(new), Checkout(repository)
    before = Side.of_revision(f"the merge base with {old}" if dots == "..." else old, start, checkout)
    return before, Side.of_revision(new, end, checkout) if new and end else Side.of_working_tree(
        checkout, context.texts
    )


def _of_kernels(changes: Sequence["Change"], names: Sequence[str]) -> tuple[list["Change"], list[str]]:
    """With the names that none answers to."""

    def answers(change: "Change", name: str) -> bool:
        return any(each.answers_to(name) for each in (change.old, change.new) if each)

    wanted = [each for each in changes if not names or any(answers(each, name) for name in names)]
    return wanted, [name for name in names if not any(answers(each, name) for each in wanted)]


def _none_named(kind: str, name: str, context: Context) -> Diagnostic:
    problem = f"no {kind} named '{name}' was found on either side"
    return Diagnostic(context.folder, Span(1), Severity.ERROR, Code.NOTHING_COMPARED, problem)


def _in_order(changes: Sequence["Change"]) -> list["Change"]:
    """A header's kernel stands once for all the files that build it alike."""
    once: dict[object, Change] = {}
    for each in changes:
        kernel, figures = each.kernel, [side and side.figures for side in (each.old, each.new)]
        once.setdefault((kernel.place, kernel.name, kernel.variant, kernel.target, each.status, *figures), each)
    return sorted(once.values(), key=lambda each: (each.gravity, each.kernel.place, str(each.kernel.name)))


def to_json(report: DiffReport, context: Context) -> Json:
    return {
        "version": 1,
        "old": report.titles[0],
        "new": report.titles[1],
        "kernels": [_change_json(each, report.options.code, context) for each in report.changes],
        "compiled": [context.shown(each) for each in report.compiled],
        "diagnostics": [diagnostic_json(each, context) for each in report.diagnostics],
        "summary": report.summary,
        "headline": report.headline,
        "ok": report.ok,
    }


def _change_json(change: "Change", code: str | None, context: Context) -> Json:
    kernel = change.kernel
    found: Json = {
        "path": context.shown(Path(kernel.place.path)),
        "line": kernel.place.line,
        "kernel": str(kernel.name),
        "variant": kernel.variant,
        "arch": str(kernel.target),
        "status": change.status.value,
        "old": change.old and asdict(change.old.figures),
        "new": change.new and asdict(change.new.figures),
        "regressions": [each.told_in(kernel.place.path) for each in change.regressions],
        "kind": kernel.kind,
        "symbol": kernel.symbol,
        "file": context.shown(kernel.file),
        "was": change.old_name,
        "reason": change.remark or None,
    }
    if code and change.status.value != "same":
        found["code"] = listing_json(change, code == "sass")
    return found


def listing_json(change: "Change", is_sass: bool) -> Json:
    language, lines = change.listing(is_sass)
    return {"language": language, "lines": [each.mark + each.text for each in lines]}
