"""Compile a file whose flags are inferred, adding what it turns out to need: a folder, a standard, a target."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice

from msgspec import Struct

from warplens.analysis.artifacts import Artifacts, assemble
from warplens.analysis.inputs import Inputs
from warplens.analysis.stubs import only_complains
from warplens.code.targets import DEFAULT_TARGET, Target, parse_target
from warplens.lazy import cached_property
from warplens.model import Severity
from warplens.project.cache import key_of
from warplens.project.files import is_installed
from warplens.project.infer import target as targets
from warplens.project.infer.features import options_asked_for
from warplens.project.infer.headers import flags_of, missing_header, supply
from warplens.project.infer.memory import Basis, keep, recall
from warplens.project.infer.provenance import Addition
from warplens.project.infer.standard import later_standard
from warplens.project.infer.tree import text_of
from warplens.source.tokens import PreprocessorLine
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job
from warplens.toolchain.compile import cuda_version
from warplens.toolchain.messages import Message
from warplens.toolchain.steps import UnknownTarget
from warplens.toolchain.unit import Variant

Compile = Callable[[Inputs], dict[Variant, Artifacts]]
MAX_ROUNDS = 32
MAX_TARGETS_TRIED = 3
_MOST_HEADERS_READ = 50


class Needs(Struct, frozen=True):
    headers: tuple[str, ...] = ()
    """As `#include` lines name them. Their folders are found anew each time."""
    standard: str = ""
    options: tuple[str, ...] = ()
    target: str = ""
    unknown: tuple[str, ...] = ()
    """The build's targets that this nvcc doesn't have."""
    stubs: int = 0
    """So many are left, whatever target is tried."""


_latest: dict[str, Needs] = {}
"""Of each file that has compiled in this process. An edit starts from there."""


def compile_inferring(
    inputs: Inputs, compile: Compile, builder: Builder, job: Job, has_targets: bool = False
) -> tuple[Inputs, dict[Variant, Artifacts]]:
    """`has_targets` if the header that this file is compiled for names them."""
    if not inputs.build.provenance.may_add or not inputs.variants:
        return inputs, compile(inputs)
    request, since_ns = inputs.request, inputs.request.choices.since_ns
    is_free = not (has_targets or request.targets or inputs.options.targets)
    file_key = key_of("needs", str(request.path), inputs.nvcc.path, repr((inputs.variants, is_free)))
    text_key = key_of(file_key, inputs.source.cache_text, *request.overlays.values())
    settled, edited = recall(text_key, Needs, since_ns), None if since_ns else _latest.get(file_key)
    known = settled or (None if edited else recall(file_key, Needs, since_ns))
    first = _Trial(inputs, known.value if known else edited or Needs(), is_free, compile, builder, job)
    if not first.is_called_for:
        first, settled = replace(first, needs=Needs()), None

    best, rivals = _search(first, _supplied if settled else partial(_options, is_first_look=not edited))
    needs = replace(best.needs, stubs=best.stubs) if rivals and best.has_ptx else best.needs
    if not since_ns and needs.headers != (known.value if known else edited or Needs()).headers:
        keep(file_key, Needs(needs.headers), Basis())
    if not since_ns and rivals and not edited:
        # The choice stands while all that a rejected compile read does.
        read = (made.compiled.dependencies for each in rivals for made in each.made.values() if made.compiled)
        keep(text_key, needs, *map(Basis, islice(read, 1)))
    if best.has_ptx or edited:
        _latest[file_key] = needs
    return best.inputs, best.made


def _search(
    best: "_Trial", options: Callable[["_Trial"], Iterator[tuple["_Trial", bool]]]
) -> tuple["_Trial", list["_Trial"]]:
    """The trial that gets furthest, and those that lost a comparison."""
    rivals: list[_Trial] = []
    for _ in range(MAX_ROUNDS):
        for other, is_sure in options(best):
            if is_sure or other.score < best.score:
                rivals += [] if is_sure else [best]
                best = other
                break
            rivals.append(other)
        else:
            break
    return best, rivals


def _supplied(trial: "_Trial") -> Iterator[tuple["_Trial", bool]]:
    needs = trial.needs
    if trial.missing and trial.missing not in needs.headers:
        with_it = replace(trial, needs=replace(needs, headers=(*needs.headers, trial.missing)))
        if len(with_it.additions) > len(trial.additions):
            yield with_it, True


def _options(trial: "_Trial", is_first_look: bool) -> Iterator[tuple["_Trial", bool]]:
    """What to try next, and whether it is right without a comparison."""
    needs, provenance = trial.needs, trial.base.build.provenance
    refused = [
        str(variant.ptx_target) for variant, made in trial.made.items() if isinstance(made.refusal, UnknownTarget)
    ]
    if trial.is_free and provenance.names_targets and (unknown := {*refused} - {*needs.unknown}):
        yield replace(trial, needs=replace(needs, unknown=(*needs.unknown, *sorted(unknown)))), True
    if trial.missing:
        yield from _supplied(trial)
        return
    if any(made.refusal for made in trial.made.values()):
        return
    said = [f"{each.text}\n{each.echo}" for each in trial.errors]
    if not trial.base.build.entry and (
        asked := [each for each in options_asked_for(said) if each not in needs.options]
    ):
        yield replace(trial, needs=replace(needs, options=(*needs.options, *asked))), False
    standard = later_standard(said, trial.standard, is_first_look) if said else None
    for each in _other_targets(trial, is_first_look)[:MAX_TARGETS_TRIED]:
        yield replace(trial, needs=replace(needs, target=str(each))), False
    if standard:
        yield replace(trial, needs=replace(needs, standard=standard)), False


def _other_targets(trial: "_Trial", is_first_look: bool) -> list[Target]:
    if not trial.may_change_target:
        return []
    if failures := trial.errors or trial.rejections:
        said = "\n".join(f"{each.text}\n{each.echo}" for each in failures)
        wanted = [*targets.features_in(said)[:1], *targets.named_in(said)[::-1]]
        is_about_target = is_first_look or trial.rejections or re.search("architecture|#error", said)
        wanted += (*targets.features_in(trial.code), *targets.named_in(trial.code)) if is_about_target else ()
    elif trial.has_ptx and trial.stubs > trial.needs.stubs and not trial.checks_only_real_kernels:
        said = "\n".join(trial.complaints)
        wanted = [*targets.features_in(trial.code)[:1], *targets.named_in(said), *targets.named_in(trial.code)]
        wanted += () if wanted else _wanted_by_headers(trial)
    else:
        return []
    return targets.beyond(trial.inputs.variants[0].ptx_target, wanted, trial.offered)


def _wanted_by_headers(trial: "_Trial") -> list[Target]:
    included = {path: None for made in trial.made.values() if made.compiled for path in made.compiled.includes}
    root, own = f"{trial.base.build.provenance.inquiry.root}/", trial.base.document.path
    paths = [each for each in included if each.startswith(root) and not is_installed(each, own)]
    text = "\n".join(map(text_of, paths[:_MOST_HEADERS_READ]))
    return [*targets.features_in(text)[:1], *targets.named_in(text)] if "__CUDA_ARCH" in text else []


class _Trial(Struct, eq=False, dict=True):
    """One set of additions, compiled when it is first asked about."""

    base: Inputs
    needs: Needs
    is_free: bool
    """The user has named no target."""
    compile: Compile
    builder: Builder
    job: Job

    @cached_property
    def offered(self) -> list[Target]:
        build = self.base.build
        is_named = build.provenance.names_targets and not build.provenance.may_change_target
        return [each for each in build.targets if is_named and str(each) not in self.needs.unknown]

    @property
    def may_change_target(self) -> bool:
        provenance = self.base.build.provenance
        is_open = provenance.may_change_target or (provenance.names_targets and not self.offered)
        return self.is_free and (is_open or len(self.offered) > targets.MAX_TARGETS)

    @property
    def standard(self) -> str | None:
        return next((each.value for each in reversed(self.inputs.variants[0].flags) if each.name == "-std"), None)

    @cached_property
    def code(self) -> str:
        """With no comments."""
        lines = (
            each.tokens if isinstance(each, PreprocessorLine) else (each,) for each in self.base.document.lexed.code
        )
        return " ".join(token.text for tokens in lines for token in tokens)

    @cached_property
    def additions(self) -> list[Addition]:
        base, needs = self.base, self.needs
        names_standard = any(each.name == "-std" for each in base.variants[0].flags)
        cuda = cuda_version(base.nvcc) if needs.headers else 0
        found = (supply(each, base.build.provenance.inquiry, cuda, names_standard) for each in needs.headers)
        additions = list(filter(None, found))
        if needs.standard:
            additions.append(Addition("which the code needs", (f"-std={needs.standard}",)))
        if needs.options:
            additions.append(Addition("which nvcc asks for", needs.options))
        if needs.target:
            additions.append(Addition("which the code needs", target=parse_target(needs.target)))
        elif needs.unknown and not self.offered:
            additions.append(Addition("since this nvcc has none of the build's targets", target=DEFAULT_TARGET))
        return additions

    @cached_property
    def inputs(self) -> Inputs:
        base, build = self.base, self.base.build
        chosen, notes = self._targets()
        if not self.additions and not notes:
            return base
        flags = tuple(flag for each in self.additions for flag in flags_of(each))
        variants = [replace(each, flags=(*each.flags, *flags)) for each in base.every_variant]
        if chosen:
            first = [each for each in variants if each.ptx_target == variants[0].ptx_target]
            variants = [
                variant
                for target in chosen
                for variant in [each for each in variants if each.ptx_target == target]
                or dict.fromkeys(replace(each, target=target, virtual=None) for each in first)
            ]
        guess = next((each for each in self.additions if each.target), None)
        build = replace(
            build,
            flags=(*build.flags, *flags),
            targets=tuple(chosen) or build.targets,
            targets_origin=f"a guess, {guess.why}" if guess else build.targets_origin,
            notes=(*build.notes, *((Severity.INFO, each) for each in notes)),
            provenance=replace(build.provenance, additions=tuple(self.additions)),
        )
        return replace(base, build=build, every_variant=tuple(variants))

    def _targets(self) -> tuple[list[Target], list[str]]:
        """Those to compile for, if they aren't all of the build's, and what to say of that."""
        if not self.is_free:
            return [], []
        document, origin = self.base.document, self.base.build.targets_origin
        chosen = [each.target for each in self.additions if each.target]
        notes = [f"{origin} names {', '.join(self.needs.unknown)}, which this nvcc doesn't have"] * bool(
            self.needs.unknown
        )
        if len(self.offered) > targets.MAX_TARGETS:
            name = self.base.build.provenance.inquiry.shown(document.path)
            selected = (one for each in document.directives for one in each.selector.targets)
            suited = targets.narrowed(self.offered, name, self.code, selected)
            chosen = list(dict.fromkeys([*(chosen or suited[:1]), *suited[1:]]))
            used = " and ".join(map(str, chosen))
            notes.append(
                f"of the {len(self.offered)} targets of {origin}, only {used} is compiled; `arch` chooses others"
            )
        return chosen or self.offered * bool(self.needs.unknown), notes

    @cached_property
    def made(self) -> dict[Variant, Artifacts]:
        return self.compile(self.inputs)

    @property
    def has_ptx(self) -> bool:
        return all(each.has_ptx for each in self.made.values())

    @cached_property
    def errors(self) -> list[Message]:
        failed = (each.compiled for each in self.made.values() if each.compiled and not each.has_ptx)
        return [each for compiled in failed for each in compiled.messages if each.severity is Severity.ERROR]

    @cached_property
    def missing(self) -> str | None:
        return next(filter(None, (missing_header(each.text) for each in self.errors)), None)

    @cached_property
    def _ptx(self) -> str:
        compiled = next(iter(self.made.values())).compiled
        return (compiled and compiled.ptx) or ""

    @cached_property
    def rejections(self) -> list[Message]:
        """ptxas is asked this early only where it may find the target too old."""
        first = next(iter(self.made.values()))
        written = "\n".join(set(re.findall(r"(?s)// begin inline asm(.*?)// end inline asm", self._ptx)))
        is_late = written and targets.beyond(first.unit.target, targets.features_in(written), ())
        if not is_late and "_not_supported_" not in self._ptx:
            return []
        return [
            each for each in assemble(first, self.builder, self.job).ptxas_messages if each.severity is Severity.ERROR
        ]

    @cached_property
    def complaints(self) -> list[str]:
        return targets.complaints_in(self._ptx)

    @cached_property
    def _hollow(self) -> list[int]:
        """The line of each kernel that does nothing, 0 if that is elsewhere."""
        module, own = next(iter(self.made.values())).module, str(self.base.document.path)
        # CUB has one in every file that includes it, to tell the target by.
        entries = (each for each in module.entries if "EmptyKernel" not in each.symbol)
        hollow = (each for each in entries if "st.global" not in each.text and only_complains(each, module))
        return [each.defined_at.line if each.defined_at and each.defined_at.path == own else 0 for each in hollow]

    @cached_property
    def stubs(self) -> int:
        """A file with no kernel at all counts as one."""
        has_none = ".entry " not in self._ptx and "__CUDA_ARCH" in self.base.document.text
        return len(self._hollow) + len(self.complaints) + has_none

    @property
    def checks_only_real_kernels(self) -> bool:
        """Then another target would only change the code that its checks were written for."""
        from warplens.source.attach import attach

        checked = [each.item for each in attach(self.base.document).kernels if each.checks]
        is_hollow = any(each.first_line <= line <= each.last_line for each in checked for line in self._hollow)
        return bool(checked) and ".entry " in self._ptx and not is_hollow and not self.complaints

    @property
    def score(self) -> tuple[int, ...]:
        """The lower, the further it got."""
        if any(each.refusal for each in self.made.values()):
            return (5,)
        if self.errors:
            stage = 4 if any(each.text.startswith("#error") for each in self.errors) else 3 if self.missing else 2
            return stage, len(self.errors) // len(self.made)
        return (1, len(self.rejections)) if self.rejections else (0, self.stubs)

    @property
    def is_called_for(self) -> bool:
        """Whether what was remembered is still of use, as far as this compile shows."""
        if self.needs.target and not self._names_its_target():
            return False
        if not self.needs.headers:
            return True
        wanted = [each.header for each in self.additions if each.header]
        if len(wanted) < len(self.needs.headers):
            return False
        included = [path for made in self.made.values() if made.compiled for path in made.compiled.includes]
        return bool(self.missing) or all(_is_among(each, included) for each in wanted)

    def _names_its_target(self) -> bool:
        current = self.base.variants[0].ptx_target
        return bool(
            self.errors
            or targets.beyond(current, [*targets.features_in(self.code), *targets.named_in(self.code)], ())
            or targets.beyond(current, [*targets.features_in(self._ptx), *_wanted_by_headers(self)], ())
        )


def _is_among(path: str, paths: Mapping[str, int] | Sequence[str]) -> bool:
    name, real = f"/{os.path.basename(path)}", os.path.realpath(path)
    return any(each.endswith(name) and os.path.realpath(each) == real for each in paths)
