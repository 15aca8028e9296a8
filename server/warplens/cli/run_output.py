"""Report `test` and `collectives` as text while they run, or as JSON or JUnit when they end."""

import argparse
import textwrap
from collections import Counter
from collections.abc import Iterator
from types import ModuleType

from warplens.cli.compiling import print_json
from warplens.cli.progress import progress_bar
from warplens.commands.context import Context, counted
from warplens.commands.options import read_options
from warplens.commands.run_report import NO_HOOKS, RunHooks, RunReport, bandwidths_of, to_json
from warplens.lazy import lazy_pattern
from warplens.runs.results import Place, RankResult, TestResult, name_ranks
from warplens.structs import replace

SHOWN_LINES = 40
_WORDS = {"passed": "OK", "failed": "FAIL", "timeout": "TIMEOUT", "skipped": "SKIP", "listed": "LIST"}
_COLOUR = lazy_pattern(r"\x1b\[[0-9;]*m|\r(?=\n)")
_CONTROL = lazy_pattern(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ranks", metavar="1,2", help="run on these numbers of ranks")
    parser.add_argument("--launcher", metavar="L", help="mpi, torchrun, oshrun, slurm, or a command with {ranks}")
    parser.add_argument("--list", action="store_true", help="show what would run and what would be skipped")
    parser.add_argument("--fail-on-skip", action="store_true", help="exit 1 if any test is skipped")
    parser.add_argument("--verbose", "-v", action="store_true", help="print each rank's whole stack and output")
    parser.add_argument("--format", choices=("text", "json", "junit"), default="text")


def run_and_report(command: ModuleType, options: argparse.Namespace, context: Context) -> int:
    asked = read_options(vars(options), command.OPTIONS)
    text = _Text(context, options.verbose)
    with progress_bar() as progress:
        hooks = RunHooks(text.show) if options.format == "text" else NO_HOOKS
        report: RunReport = command.run(asked, replace(context, progress=progress), hooks)
    if options.format == "json":
        print_json(to_json(report, context))
    elif options.format == "junit":
        print(_junit(report))
    else:
        for note in report.notes():
            print(_printable(f"NOTE: {note}"))
        print(f"RESULT: {counted(report.summary())} ({len(report.results)} total)")
    return 0 if report.ok else 1


class _Text:
    def __init__(self, context: Context, verbose: bool) -> None:
        self._context, self._verbose = context, verbose
        self._suite: str | None = None

    def show(self, result: TestResult) -> None:
        verdict = result.verdict
        lines = [] if result.suite == self._suite else [f"=== {result.suite} ==="]
        self._suite = result.suite
        lines.append(f"{_WORDS[verdict.status]}: {result.title}" + (f": {verdict.reason}" if verdict.reason else ""))
        lines[-1] = lines[-1].replace("\n", " ")
        if verdict.is_failure or self._verbose:
            lines += self.explain(result)
        if verdict.timings:
            lines.append(f"  {'bytes':>12} {'time (us)':>12} {'algbw (GB/s)':>13} {'busbw (GB/s)':>13}")
        for timing in verdict.timings:
            algorithm, bus = bandwidths_of(result, timing)
            lines.append(f"  {timing.bytes:12} {timing.seconds * 1e6:12.1f} {algorithm:13.3f} {bus:13.3f}")
        print(_printable("\n".join(lines)), flush=True)

    def explain(self, result: TestResult) -> Iterator[str]:
        if result.place:
            yield f"  {self._where(result.place)}"
        yield from self._block("", result.verdict.details)
        alike: dict[RankResult, list[int]] = {}
        for rank in result.verdict.per_rank:
            # The line of a rank that only waited says enough.
            brief = rank.status == "waiting" and rank.place and not self._verbose
            alike.setdefault(replace(rank, rank=0, details="" if brief else rank.details), []).append(rank.rank)
        for rank, numbers in alike.items():
            if result.ranks:
                where = f" at {self._where(rank.place)}" if rank.place else ""
                reason = f": {rank.reason}" if rank.reason and rank.reason not in result.verdict.reason else ""
                yield f"  {name_ranks(numbers)} {rank.status}{where}{reason}"
            yield from self._block("", rank.details)
            yield from self._block("| ", rank.output)

    def _block(self, margin: str, text: str) -> Iterator[str]:
        lines = text.strip("\n").split("\n")
        if len(lines) > SHOWN_LINES and not self._verbose:
            half = SHOWN_LINES // 2
            lines[half:-half] = [f"[... {len(lines) - SHOWN_LINES} more lines with --verbose ...]"]
        if text.strip():
            yield textwrap.indent("\n".join(lines), f"    {margin}", lambda _: True)

    def _where(self, place: Place) -> str:
        return self._context.shown(place.path) + (f":{place.line}" if place.line else "")


def _printable(text: str) -> str:
    """What a test prints must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], _COLOUR.sub("", text))


def _junit(report: RunReport) -> str:
    from warplens.cli.junit import Case, junit_xml

    text, cases = _Text(report.context, verbose=True), []
    # Readers of JUnit merge the cases that share a name.
    uses = Counter((result.suite, result.title) for result in report.results)
    for result in report.results:
        verdict, place = result.verdict, result.place
        if uses[result.suite, result.title] > 1:
            result = replace(result, test=replace(result.test, name=result.test.id))
        case = Case(
            suite=result.suite,
            name=result.title,
            outcome="failure" if verdict.is_failure else "passed" if verdict.status == "passed" else "skipped",
            message=verdict.reason or verdict.status,
            details="\n".join(text.explain(result)) if verdict.is_failure else "",
            path=report.context.shown(place.path) if place else None,
            line=place.line if place else None,
            seconds=verdict.seconds,
            output="".join(f"--- rank {rank.rank} ---\n{rank.output}\n" for rank in verdict.per_rank if rank.output),
        )
        cases.append(case)
    if problem := report.problem():
        cases.append(Case("warplens", "run", "error", problem))
    return junit_xml(cases)
