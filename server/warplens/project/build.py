"""How one file is to be compiled, from its database entry, its settings and the command line."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from msgspec import Struct, field

from warplens.code.targets import DEFAULT_TARGET, Target
from warplens.model import Severity, UserError
from warplens.project.database import CompileCommand, Database, databases_above, load_database
from warplens.project.entries import MAX_VARIANTS, FlagSet, Recipe, flag_sets
from warplens.project.files import fits_glob, include_folder, is_header, project_root
from warplens.project.flags import Flag, ReadFlags, Source, read_flags
from warplens.project.includers import entries_through, entry_for_header
from warplens.project.infer.inquiry import Inferred, Inquiry, Waiter
from warplens.project.infer.provenance import Provenance
from warplens.project.programs import nvcc_at
from warplens.project.settings import HOW_TO_TRUST, FileCheckSuite, Settings, find_settings
from warplens.source.selectors import variant_name_problem

DEFAULT_COMPILE_SECONDS = 1200.0
"""One file of FlashAttention takes 300 s."""
DEFAULT_CONFIGURE_SECONDS = 45.0


class Choices(Struct, frozen=True):
    """What the user said beside the project's files."""

    editor: Settings | None = None
    """Each key replaces that of warplens.toml."""
    command_line: Settings | None = None
    """Likewise, except that its flags are added."""
    trusted: bool = True
    folder: Path | None = None
    """The workspace or working folder, which is the project where there is no repository."""
    since_ns: int = 0
    """What was inferred before this is inferred again."""
    waiter: Waiter = field(default_factory=Waiter)


class Build(Struct, frozen=True):
    settings: Settings
    """From warplens.toml."""
    nvcc: str | None
    nvcc_origin: str
    targets: tuple[Target, ...]
    targets_origin: str
    flags: tuple[Flag, ...]
    """Those that follow the database's."""
    flag_sets: tuple[FlagSet, ...]
    """Of the database and the environment."""
    entry: CompileCommand | None
    timeout: float
    primed: bool
    filecheck: FileCheckSuite | None
    notes: tuple[tuple[Severity, str], ...]
    inputs: tuple[Path, ...]
    """The files that all this was read from."""
    provenance: Provenance
    through: tuple[Path, ...] = ()
    """The sources whose entries were taken because they include this file."""
    machines: Mapping[Target, tuple[Target, ...]] = field(default_factory=dict)
    """The real targets of each virtual one, where the user chose the targets."""
    variants: Mapping[str, tuple[Flag, ...]] = field(default_factory=dict)
    """Those of the settings."""

    def recipes(self, target: Target) -> tuple[Recipe, ...]:
        """A target that the build doesn't make is built as its first one is."""
        like = target if any(target in each.targets for each in self.flag_sets) else None
        like = like or next(iter(self.flag_sets[0].targets), None)
        return tuple(
            Recipe(
                each.name,
                (*each.before, *self.flags, *each.after),
                self.machines.get(target, each.targets.get(target, ())) or (target,),
            )
            for each in self.flag_sets
            if like is None or like in each.targets
        )

    def flags_for(self, target: Target) -> tuple[Flag, ...]:
        return self.recipes(target)[0].flags


class _Findings(Struct):
    notes: list[tuple[Severity, str]] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)

    def read(self, words: Iterable[str], folder: Path, origin: str, source: Source, trusted: bool) -> ReadFlags:
        found = read_flags(list(words), folder, origin, source, trusted)
        if found.faults:
            raise UserError(f"{origin}: {found.faults[0]}")
        if found.refused:
            self.ignored(", ".join(found.refused), origin)
        self.notes += ((severity, f"{origin}: {note}") for severity, note in found.notes)
        self.inputs += found.files
        return found

    def ignored(self, what: str, origin: str) -> None:
        self.notes.append((Severity.WARNING, f"{origin}: {what} is ignored in an untrusted workspace; {HOW_TO_TRUST}"))


def filecheck_suite(path: Path, project: Settings) -> FileCheckSuite | None:
    return next(
        (each for each in project.filecheck if any(fits_glob(path, glob, project.folder) for glob in each.paths)), None
    )


def build_for(path: Path, choices: Choices, may_infer: bool = True) -> Build:
    """Raises UserError if the settings or the database can't be read, and Cancelled."""
    project = find_settings(path.parent)
    findings = _Findings(inputs=[project.path] if project.path else [])
    given = [each for each in (choices.command_line, choices.editor) if each]
    layers = [*given, project]
    suite = filecheck_suite(path, project)

    if project.nvcc and not choices.trusted:
        findings.ignored("nvcc", project.origin)
    compiler = next((each for each in (layers if choices.trusted else given) if each.nvcc), None)

    configured = choices.editor if choices.editor and choices.editor.flags else project
    wordings = [(configured, configured.flags), (project, suite.flags if suite else ())]
    wordings += [(choices.command_line, choices.command_line.flags)] if choices.command_line else []
    read = [
        (each, findings.read(words, each.folder, each.origin, Source.USER, choices.trusted or each is not project))
        for each, words in wordings
    ]
    flags = [flag for _, found in read for flag in found.flags]

    variants = _variants(project, choices.trusted, findings)

    chosen = next((each.compile_commands for each in layers if each.compile_commands), None)
    entries, origin, is_covered = _entries(path, chosen, findings)
    inquiry, inferred = _inquiry(path, choices, layers, compiler), Inferred()
    is_given = bool(configured.flags or (suite and suite.flags))
    may_infer &= not is_covered and next((each.infer for each in layers if each.infer is not None), not is_given)
    if may_infer and not entries:
        inferred = _infer(inquiry, findings)
        entries, origin, is_covered = list(inferred.entries), inferred.origin, bool(inferred.entries)
    sets = flag_sets(entries, origin, choices.trusted, findings.read, findings.notes)
    if not is_covered and (folder := include_folder(path, project.path)):
        flags.append(Flag("-I", str(folder), "the nearest include/ folder"))

    candidates: list[tuple[Mapping[Target, tuple[Target, ...]], str]] = []
    if suite:
        candidates.append(({target: () for target, _ in suite.prefixes}, project.origin))
    for layer in layers:
        in_flags = ReadFlags(
            target_words=[word for each, found in read if each is layer for word in found.target_words]
        )
        candidates.append((dict.fromkeys(layer.arch, ()) or in_flags.machines, layer.origin))
    machines, targets_origin = next((each for each in candidates if each[0]), ({}, ""))
    targets = [*machines] or [target for each in sets for target in each.targets] or [DEFAULT_TARGET]
    targets_origin = targets_origin or next((each.targets_origin for each in sets if each.targets), "") or "the default"
    origins = [
        origin.replace(f"{inquiry.root}/", ""),
        *(inquiry.shown(each.origin) for each, found in read if found.flags),
    ]
    is_inferred = bool(inferred.entries) and targets_origin == inferred.origin
    provenance = Provenance(
        inquiry,
        origin=", ".join(dict.fromkeys(filter(None, origins))),
        doubt=inferred.doubt,
        unread=inferred.unread,
        may_add=may_infer,
        names_targets=is_inferred,
        may_change_target=targets_origin == "the default" or (is_inferred and not inferred.names_target),
    )
    return Build(
        settings=project,
        nvcc=compiler.nvcc if compiler else None,
        nvcc_origin=compiler.origin if compiler else "",
        targets=tuple(dict.fromkeys(targets)),
        targets_origin=targets_origin,
        flags=tuple(flags),
        flag_sets=sets,
        entry=entries[0] if entries else None,
        timeout=next((each.compile_timeout for each in layers if each.compile_timeout), DEFAULT_COMPILE_SECONDS),
        primed=next((each.primed for each in layers if each.primed is not None), True),
        filecheck=suite,
        notes=tuple(dict.fromkeys(findings.notes)),
        inputs=tuple(findings.inputs),
        provenance=provenance,
        through=tuple(dict.fromkeys(each.file for each in entries if is_covered and not _is_same(each.file, path))),
        machines=machines,
        variants=variants,
    )


def _inquiry(path: Path, choices: Choices, layers: list[Settings], compiler: Settings | None) -> Inquiry:
    nvcc, folder = nvcc_at(compiler.nvcc if compiler else None), choices.folder
    # An editor's trust is in its workspace, and not in a stray file that is opened beside it.
    is_stray = choices.editor and folder and not path.resolve().is_relative_to(folder.resolve())
    return Inquiry(
        path=path,
        root=project_root(path, folder),
        trusted=choices.trusted and not (is_stray and folder and not path.is_relative_to(folder)),
        nvcc=nvcc[0] if nvcc else None,
        python=next((each.python for each in layers if each.python), None),
        configure_seconds=next(filter(None, (each.configure_timeout for each in layers)), DEFAULT_CONFIGURE_SECONDS),
        since_ns=choices.since_ns,
        waiter=choices.waiter,
    )


def _infer(inquiry: Inquiry, findings: _Findings) -> Inferred:
    from warplens.project.infer.sources import infer

    inferred = infer(inquiry)
    findings.notes += ((Severity.INFO, each) for each in inferred.notes)
    findings.inputs += inferred.inputs
    return inferred


def _variants(project: Settings, trusted: bool, findings: _Findings) -> dict[str, tuple[Flag, ...]]:
    variants = {}
    if len(project.variants) > MAX_VARIANTS:
        raise UserError(f"{project.origin}: [variants] has more than the limit of {MAX_VARIANTS}")
    for name, words in project.variants:
        found = findings.read(words, project.folder, f"{project.origin}: the variant {name}", Source.USER, trusted)
        if problem := variant_name_problem(name) or (found.targets and f"'{name}' names a target; those go in 'arch'"):
            raise UserError(f"{project.origin}: [variants]: {problem}")
        variants[name] = tuple(found.flags)
    return variants


def _is_same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def _entries(path: Path, chosen: Path | None, findings: _Findings) -> tuple[list[CompileCommand], str, bool]:
    """The entries to take flags from, where they stand, and whether they really compile this file."""
    databases: list[Database] = []
    for place in databases_above(path, chosen):
        findings.inputs.append(place)
        databases.append(database := load_database(place))
        if entries := database.entries_for(path):
            if not os.path.isdir(entries[0].folder):
                problem = f"the entry's folder {entries[0].folder} no longer exists; configure the build again"
                findings.notes.append((Severity.WARNING, f"{place}: {problem}"))
            return entries, str(place), True
    if is_header(path):
        borrowed = [(database, found) for database in databases if (found := entry_for_header(path, database))]
        for database, (entry, includes_it) in sorted(borrowed, key=lambda each: not each[1][1])[:1]:
            relation = "which includes this header" if includes_it else "the nearest entry"
            return database.entries_for(entry.file), f"{database.path} ({entry.file.name}, {relation})", includes_it
    for database in [] if is_header(path) else databases:
        if entries := entries_through(path, database):
            return entries, f"{database.path} ({entries[0].file.name}, which includes this file)", True
    for database in databases:
        if gone := database.vanished_namesake(path):
            problem = f"its entry is for {gone}, which no longer exists, so it isn't used; configure the build again"
            findings.notes.append((Severity.WARNING, f"{database.path}: {problem}"))
            break
    return [], "", False
