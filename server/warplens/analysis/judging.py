"""A result for each kernel instance on each target, from what the toolchain has made so far."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from warplens.analysis.binding import Binding
from warplens.analysis.making import Made
from warplens.analysis.places import Places
from warplens.analysis.result import EXCLUDED, NO_CHECKS, Result, Status
from warplens.analysis.review import Review
from warplens.checks.judge import judge, needs_ptxas
from warplens.checks.verdict import Subject, Verdict
from warplens.code.function import Function
from warplens.code.targets import Target
from warplens.model import Diagnostic, Severity
from warplens.source.attach import Kernel
from warplens.source.directives import Directive
from warplens.source.items import Item

LEFT_OUT = "left out by the preprocessor"
NO_CHECK_LEFT = "no check is for this target or instance"


@dataclass(frozen=True, slots=True)
class Stage:
    """How far the toolchain has come."""

    assembled: bool = False
    disassembled: bool = False
    rejected: frozenset[Target] = frozenset()
    """By ptxas."""


@dataclass(slots=True)
class Judging:
    places: Places
    binding: Binding
    review: Review
    made: Mapping[Target, Made]
    wanted: Sequence[str]
    """The names given to --kernel."""
    fault: str
    """Why no check of the file may pass."""
    _slow_patterns: set[str] = field(default_factory=set)
    _on_ptx: dict[tuple[Kernel, Function, Target], list[Verdict]] = field(default_factory=dict)
    _named: dict[Target, dict[str, list[tuple[Kernel, Function]]]] = field(default_factory=dict)

    def results(self, kernel: Kernel, errors: Mapping[Directive, Diagnostic], stage: Stage) -> list[Result]:
        results = [result for target in self.made for result in self._on_target(kernel, target, errors, stage)]
        order = {name: index for index, name in enumerate(dict.fromkeys(result.name for result in results))}
        return sorted(results, key=lambda result: order[result.name])

    def _on_target(
        self, kernel: Kernel, target: Target, errors: Mapping[Directive, Diagnostic], stage: Stage
    ) -> Iterator[Result]:
        item, made = kernel.item, self.made[target]
        blank = Result(
            item.name, item.name_span.line, target, Status.FAILED, failures=tuple(errors.values()), kernel=kernel
        )
        bad = list(self.review.bad_requests(kernel, target))
        for tag, error in bad:
            yield self._without_code(replace(blank, failures=(*blank.failures, error)), item, tag.arguments, "")
        functions = self.binding.entries(item, target)
        for function in functions:
            spellings = self.review.spellings(kernel, function, target)
            named = replace(blank, name=str(function.name), ptx=function, spellings=spellings)
            yield self._with_code(named, kernel, function, errors, stage)
        if not made.has_ptx:
            reason = made.refusal or f"the file doesn't compile for {target}"
            for arguments in [tag.arguments for tag in self.review.tags(kernel)] or [""]:
                yield self._without_code(blank, item, arguments, reason)
        elif not functions and not bad:
            yield self._absent(blank, kernel)

    def _is_excluded(self, result: Result) -> bool:
        return bool(self.wanted) and not any(map(result.answers_to, self.wanted))

    def _without_code(self, result: Result, item: Item, arguments: str, reason: str) -> Result:
        result = replace(result, name=item.name + arguments, reason=reason)
        if self._is_excluded(result):
            return replace(result, status=Status.SKIPPED, reason=EXCLUDED, failures=())
        if not result.failures and not (result.kernel and result.kernel.checks):
            return replace(result, status=Status.SKIPPED, reason=NO_CHECKS)
        return result

    def _absent(self, blank: Result, kernel: Kernel) -> Result:
        item, target = kernel.item, blank.target
        result = self._without_code(blank, item, "", self.fault)
        if result.status is Status.SKIPPED or result.failures or self.fault:
            return result
        is_elsewhere = any(self.binding.entries(item, each) for each in self.made)
        if is_elsewhere or self.binding.is_left_out(item, target):
            applies = any(check.selector.fits_target(target) for check in kernel.checks)
            return replace(result, status=Status.SKIPPED, reason=LEFT_OUT if applies else NO_CHECK_LEFT)
        if item.is_template or item.name.endswith(")"):
            problem = f"'{item.name}' has checks and no instance; add a line such as '// INSTANCE: <float>' above it"
        else:
            problem = f"the compiler made no kernel of '{item.name}', so its checks can't be evaluated"
        return replace(result, failures=(self.places.document.error(item.name_span, "no-instance", problem),))

    def _with_code(
        self, result: Result, kernel: Kernel, function: Function, errors: Mapping[Directive, Diagnostic], stage: Stage
    ) -> Result:
        target, made = result.target, self.made[result.target]
        result = replace(
            result,
            resources=made.assembled.resources.get(function.symbol) if made.assembled else None,
            sass=made.sass.functions.get(function.symbol) if made.sass else None,
        )
        if self._is_excluded(result):
            return replace(result, status=Status.SKIPPED, reason=EXCLUDED, failures=())
        if not kernel.checks and not errors:
            return replace(result, status=Status.SKIPPED, reason=NO_CHECKS)
        arguments = (function.name.arguments, *result.spellings)
        checks = [
            check
            for check in kernel.checks
            if check not in errors and check.selector.fits_target(target) and check.selector.fits_instance(arguments)
        ]
        reason = (
            self.fault or made.refusal or (f"ptxas rejects the file for {target}" if target in stage.rejected else "")
        )
        if not checks and not errors and not reason:
            return replace(result, status=Status.SKIPPED, reason=NO_CHECK_LEFT)

        subject = self._subject(function, result, made)
        key = kernel, function, target
        if key not in self._on_ptx:
            self._on_ptx[key] = judge([check for check in checks if not needs_ptxas(check)], subject)
        is_ready = {False: stage.assembled, True: stage.disassembled}
        later = [check for check in checks if needs_ptxas(check) and is_ready[check.spec.on_sass] and not reason]
        verdicts = sorted(
            [*self._on_ptx[key], *judge(later, subject, made.no_sass)], key=lambda each: each.directive.line
        )
        if self.fault:
            verdicts = []
        failures = (*result.failures, *(self._failure(each) for each in verdicts if each.held is False))
        if failures or reason or any(each.held is None for each in verdicts):
            status = Status.FAILED
        else:
            status = Status.PASSED if stage.assembled and len(verdicts) == len(checks) else Status.PENDING
        return replace(result, status=status, reason=reason, failures=failures, verdicts=tuple(verdicts))

    def _subject(self, function: Function, result: Result, made: Made) -> Subject:
        assert made.compiled is not None
        return Subject(
            function=function,
            module=made.compiled.module,
            target=result.target,
            kernels_named=lambda name: self._kernels_named(name, result.target),
            resources=result.resources,
            sass=made.sass,
            relocatable=bool(made.assembled and made.assembled.relocatable),
            slow_patterns=self._slow_patterns,
        )

    def _kernels_named(self, wanted: str, target: Target) -> list[Function]:
        if target not in self._named:
            self._named[target] = {}
            for kernel in self.binding.attached.kernels:
                for function in self.binding.entries(kernel.item, target):
                    self._named[target].setdefault(function.name.plain, []).append((kernel, function))
        plain = wanted.partition("<")[0].rpartition("::")[2].strip()
        named = {
            function: None
            for kernel, function in self._named[target].get(plain, ())
            if function.name.answers_to(wanted, self.review.spellings(kernel, function, target))
        }
        return [each for each in named if each.name.qualified == wanted.partition("<")[0].removeprefix("::")] or list(
            named
        )

    def _failure(self, verdict: Verdict) -> Diagnostic:
        span = verdict.directive.span
        notes = tuple(self.places.note(each.message, each.origins, span) for each in verdict.evidence)
        return Diagnostic(
            self.places.document.path, span, Severity.ERROR, "check-failed", verdict.message, notes, verdict.fixes
        )
