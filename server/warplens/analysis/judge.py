"""A result for each kernel instance in each variant: first from its PTX, then settled by what ptxas makes of that."""

from collections.abc import Iterator, Mapping, Sequence

from warplens.analysis.artifacts import Artifacts, Stage
from warplens.analysis.binding import Binding
from warplens.analysis.inputs import Inputs
from warplens.analysis.misuse import bad_requests
from warplens.analysis.result import BuiltKernel, Result, Skip, Status
from warplens.checks.judge import judge, needs_ptxas, needs_sass
from warplens.checks.verdict import Subject, Verdict
from warplens.model import Code, Diagnostic, Note, Severity
from warplens.source.attach import Kernel
from warplens.source.directives import Directive
from warplens.structs import replace
from warplens.toolchain.unit import Variant


def judge_kernel(
    inputs: Inputs, binding: Binding, kernel: Kernel, errors: Mapping[Directive, Diagnostic], slow: set[str]
) -> list[Result]:
    """`errors` are its mistaken directives, and `slow` collects the patterns that ran too long."""
    results = []
    builders = {variant.main for variant in binding.artifacts if binding.entries(kernel.item, variant)}
    for variant, made in binding.artifacts.items():
        if builders and variant.main not in builders and made.has_ptx and not made.bad_requests:
            continue  # An includer needn't build every kernel.
        fault = inputs.fault(variant)
        for result in _instances(binding, kernel, variant, tuple(errors.values())):
            if inputs.request.kernels and not any(map(result.answers_to, inputs.request.kernels)):
                results.append(_skipped(result, Skip.EXCLUDED))
            elif not kernel.checks and not result.failures:
                results.append(_skipped(result, Skip.NO_CHECKS))
            elif result.built and result.built.is_stub and not result.failures and not fault:
                results.append(_skipped(result, Skip.STUB if _applies(kernel, result) else Skip.NO_CHECK_LEFT))
            elif result.built:
                checks = [check for check in kernel.checks if check not in errors and result.fits(check.selector)]
                results.append(_on_ptx(replace(result, problem=fault), checks, binding, slow))
            elif result.failures or result.problem or fault:
                results.append(replace(result, problem=result.problem or fault))
            else:
                results.append(_absent(result, kernel, binding))
    order = {name: index for index, name in enumerate(dict.fromkeys(result.name for result in results))}
    return sorted(results, key=lambda result: order[result.name])


def _instances(binding: Binding, kernel: Kernel, variant: Variant, errors: tuple[Diagnostic, ...]) -> Iterator[Result]:
    """Each instance that was made or asked for, failed until it is judged."""
    item, made = kernel.item, binding.artifacts[variant]
    blank = Result(item.name, item.name_span.line, variant.target, variant=variant, failures=errors, kernel=kernel)
    bad, functions = list(bad_requests(binding, item, variant)), binding.entries(item, variant)
    for tag, error in bad:
        yield replace(blank, name=item.name + tag.arguments, failures=(*errors, error))
    for function in functions:
        built = BuiltKernel(function, variant, made, is_stub=binding.is_stub(item, function, variant))
        built = (
            built if kernel.body else replace(built, document=binding.document, kernel=kernel, callers=binding.others)
        )
        yield replace(blank, name=str(function.name), built=built, spellings=binding.spellings(item, function, variant))
    if not made.has_ptx:
        problem = str(
            made.refusal or f"{variant.main.name if variant.main else 'the file'} doesn't compile for {variant}"
        )
        for arguments in [tag.arguments for tag in binding.tags(item)] or [""]:
            yield replace(blank, name=item.name + arguments, problem=problem)
    elif not functions and not bad:
        yield blank


def _skipped(result: Result, why: Skip) -> Result:
    return replace(result, status=Status.SKIPPED, skip=why, problem="", failures=())


def _applies(kernel: Kernel, result: Result) -> bool:
    return any(result.fits_build(check.selector) for check in kernel.checks)


def _absent(result: Result, kernel: Kernel, binding: Binding) -> Result:
    item = kernel.item
    if any(binding.entries(item, each) for each in binding.artifacts) or binding.is_left_out(item, result.variant):
        return _skipped(result, Skip.LEFT_OUT if _applies(kernel, result) else Skip.NO_CHECK_LEFT)
    if kernel.body:
        why = "the file has #line" if binding.document.is_renumbered else "it is unused, or a template with no instance"
        problem = f"no kernel has code from '{item.name}', so its checks can't be evaluated: {why}"
        return replace(result, failures=(binding.document.error(kernel.checks[0].span, Code.NO_KERNEL, problem),))
    if item.is_template or item.name.endswith(")"):
        problem = f"'{item.name}' has checks and no instance; add a line such as '// INSTANCE: <float>' above it"
    else:
        problem = f"the compiler made no kernel of '{item.name}', so its checks can't be evaluated"
    return replace(result, failures=(binding.document.error(item.name_span, Code.NO_INSTANCE, problem),))


def _on_ptx(result: Result, checks: Sequence[Directive], binding: Binding, slow: set[str]) -> Result:
    if result.problem:
        return result
    if not checks and not result.failures:
        return _skipped(result, Skip.NO_CHECK_LEFT)
    return _judged(replace(result, waiting=tuple(checks)), [c for c in checks if not needs_ptxas(c)], binding, slow)


def settle(result: Result, artifacts: Artifacts, binding: Binding, slow: set[str]) -> Result:
    """A result of an earlier stage, with the verdicts that these artifacts allow."""
    if not result.built:
        return result
    result = replace(result, built=replace(result.built, artifacts=artifacts))
    if result.problem or result.skip not in (None, Skip.NO_CHECK_LEFT):
        return result
    if artifacts.refusal or artifacts.is_rejected:
        problem = str(artifacts.refusal or f"ptxas rejects the file for {result.variant}")
        return replace(result, status=Status.FAILED, skip=None, problem=problem)
    ready = [check for check in result.waiting if artifacts.stage is Stage.DISASSEMBLED or not needs_sass(check)]
    return result if result.skip else _judged(result, ready, binding, slow)


def _judged(result: Result, checks: Sequence[Directive], binding: Binding, slow: set[str]) -> Result:
    assert result.built is not None
    built, made = result.built, result.built.artifacts
    subject = Subject(
        function=built.ptx,
        module=built.module,
        target=built.target,
        kernels_named=lambda name: binding.kernels_named(name, built.variant),
        resources=built.resources,
        sass=made.sass,
        relocatable=bool(made.assembled and made.assembled.relocatable),
        slow_patterns=slow,
        finder=binding.regions,
        no_sass=made.no_sass,
        accesses=built.accesses,
    )
    verdicts = sorted([*result.verdicts, *judge(checks, subject)], key=lambda each: each.directive.line)
    failures = [each for each in result.failures if each.code != Code.CHECK_FAILED]
    failures += (_failure(each, binding, made) for each in verdicts if each.held is False)
    judged = set(checks)
    waiting = tuple(check for check in result.waiting if check not in judged)
    if failures or any(each.held is None for each in verdicts):
        status = Status.FAILED
    else:
        status = Status.PENDING if waiting or made.stage is Stage.COMPILED else Status.PASSED
    return replace(result, status=status, failures=tuple(failures), verdicts=tuple(verdicts), waiting=waiting)


def _failure(verdict: Verdict, binding: Binding, made: Artifacts) -> Diagnostic:
    span, path = verdict.directive.span, binding.document.path
    notes = tuple(binding.places.note(each.message, each.origins, span) for each in verdict.evidence)
    if made.unit.path != path and made.compiled:
        line = next(
            line for each, line in [*made.compiled.includes.items(), (str(path), 0)] if binding.places.is_own(each)
        )
        notes += (
            Note(made.unit.path, binding.places.of_line(str(made.unit.path), line or 1), "as built by this file"),
        )
    return Diagnostic(path, span, Severity.ERROR, Code.CHECK_FAILED, verdict.message, notes, verdict.fixes)
