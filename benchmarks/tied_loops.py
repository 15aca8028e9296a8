"""What share of a project's source loops that are still loops in the SASS is tied to its line.

    benchmarks/tied_loops.py FOLDER [NVCC FLAG]…

A source loop counts as tied if every loop that is put down to it has most of its code from its lines. A loop of SASS
that is tied to none counts against us whenever a line of the project made it and no tied source loop is the innermost
around that line, though it may be a library's. Each miss is printed.
"""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from warplens.analysis.pipeline import analyse
from warplens.code.function import Function
from warplens.code.instructions import Origin
from warplens.commands.compiling import CompileOptions
from warplens.commands.context import Context
from warplens.scopes.ties import Atlas, Tie
from warplens.source.body import bodies_on
from warplens.structs import replace
from warplens.toolchain.builder import Builder, Job


def is_confirmed(function: Function, tie: Tie) -> bool:
    assert tie.origin is not None
    made = (function.ptx_of(each) for each in tie.loop.instructions)
    chains = [each[1].origins for each in made if each and each[1].origins]
    lines = {Origin(tie.origin.path, line) for line in tie.sources[0].range.lines}
    return 2 * sum(not lines.isdisjoint(chain) for chain in chains) > len(chains)


def outcomes(folder: Path, functions: Iterable[Function], atlas: Atlas) -> Iterator[tuple[Origin, bool]]:
    for function in functions:
        ties = list(atlas.ties(function).values())
        tied = {each.origin for each in ties if each.sources}
        for tie in ties:
            if not tie.origin:
                yield Origin(function.symbol, 0), False
            elif not Path(tie.origin.path).is_relative_to(folder):
                continue
            elif tie.sources:
                yield tie.origin, len(tie.sources) == 1 and is_confirmed(function, tie)
            else:
                (path, line), document = tie.origin, atlas.documents(tie.origin.path)
                bodies = bodies_on(document, line) if document else ()
                around = [Origin(path, loop.line) for body in bodies for loop in body.loops_on.get(line, ())]
                if not around or around[-1] not in tied:
                    yield tie.origin, False


def report(found: Iterable[tuple[Origin, bool]]) -> None:
    pairs = set(found)
    loops, missed = {origin for origin, _ in pairs}, {origin for origin, is_tied in pairs if not is_tied}
    for path, line in sorted(missed):
        print(f"not tied: {path}:{line}")
    print(f"{len(loops) - len(missed)} of {len(loops)} loops are tied")


def main() -> None:
    folder, *flags = sys.argv[1:]
    context, builder = Context(Path(folder).resolve()), Builder()
    options = CompileOptions(arch=("sm_80",), flags=tuple(flags)).resolve(context)
    found: list[tuple[Origin, bool]] = []
    for path in sorted(context.folder.rglob("*.cu")):
        analysis = analyse(replace(options.request(path, context), sass=True, alone=True), builder, Job())
        if analysis.built:
            functions = (each for kernel in analysis.built for each in kernel.functions(on_sass=True))
            found += outcomes(context.folder, functions, analysis.regions().atlas)
        elif error := next((each for each in analysis.diagnostics if each.is_error), None):
            print(f"left out: {context.shown(path)}: {error.message}")
    report(found)


if __name__ == "__main__":
    main()
