"""`warplens/code`: each kernel's whole code and its line map, for a side view."""

from warplens.analysis.pipeline import with_sass
from warplens.analysis.result import Analysis, Result, Status
from warplens.code.function import Function
from warplens.commands.context import Json
from warplens.ide.linemap import LineMap, line_map
from warplens.ide.view import Snapshot, code_id, source_lines
from warplens.lsp.checking import Checker, add_sass
from warplens.lsp.session import Session
from warplens.lsp.wire import BadParams, Work
from warplens.process import Cancel
from warplens.toolchain.builder import Job

METHOD = "warplens/code"


def code_request(session: Session, checker: Checker, params: object) -> Work:
    if not isinstance(params, dict) or not isinstance(params.get("uri"), str):
        raise BadParams('takes {"uri": …, "sass": true or false}')
    buffer, sass = session.buffers.get(params["uri"]), bool(params.get("sass"))

    def answer(cancel: Cancel) -> Json | None:
        if buffer is None:
            return None
        with session.lock:
            checker.wait(buffer, cancel)
        if sass:
            add_sass(session, buffer, Job(cancel))
        with session.lock:
            view, version = buffer.view(), buffer.built_version
        if view.latest is None:
            return None
        built, previous = view.built or view.latest, view.previous
        if sass and previous:
            previous = Snapshot(with_sass(previous.analysis, session.builder, Job(cancel)))
        lines = line_map(built.lines, view.lines)
        kernels = [
            _kernel(result, code, built.analysis, lines, previous, is_judged=not view.is_built_behind)
            for result in built.analysis.with_code
            if (code := result.sass if sass else result.ptx)
        ]
        problem = built.analysis.no_sass if sass else ""
        if not problem and (not kernels or not view.latest.has_code):
            errors = (each.message for each in view.latest.analysis.diagnostics if each.is_error)
            problem = next(errors, "no kernel of this file has code; a template needs an INSTANCE line")
        return {
            "version": version if view.built else buffer.checked.version,
            "stale": view.is_stale(built),
            "problem": problem or None,
            "kernels": kernels,
        }

    return answer


def _kernel(
    result: Result, code: Function, analysis: Analysis, lines: LineMap, previous: Snapshot | None, is_judged: bool
) -> Json:
    before = previous and previous.counterpart(result)
    old, used = before and (before.sass if code.is_sass else before.ptx), result.resources
    made_by, defined_in = source_lines(code, analysis.own_paths), result.place[0] if result.place else analysis.path
    if (item := result.built and result.built.item) and defined_in == analysis.path:
        line, first, last = result.line, item.first_line, item.last_line
    else:  # Another file's kernel stands where it has code of this one, or else at its #include.
        own = [line for each in made_by for line in each] or [analysis.includes.get(defined_in.resolve()) or 1]
        line, first, last = min(own), min(own), max(own)
    return {
        "id": code_id(result),
        "kernel": result.name,
        "arch": str(result.target),
        "variant": result.variant.name,
        "build": result.variant.label,
        "definedIn": defined_in.as_uri(),
        "line": lines.near_new(line),
        "firstLine": lines.near_new(first),
        "lastLine": lines.near_new(last),
        # The last good code is kept while the file is broken, but its pass is not.
        "status": (result.status if is_judged or result.status is Status.SKIPPED else Status.FAILED).value,
        "resources": used and {"regs": used.regs, "spills": used.spills, "stack": used.stack, "smem": used.smem},
        "language": "sass" if code.is_sass else "ptx",
        "code": code.text,
        "sourceLines": [list(filter(None, map(lines.to_new, each))) for each in made_by],
        "previous": old.text if old and old.lines != code.lines else None,
    }
