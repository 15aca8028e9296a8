"""`warplens/code`: each kernel's whole code and its line map, for a side view.

`warplens/changes`: what the last save did to one of them.
"""

from typing import TYPE_CHECKING

from warplens.analysis.early import with_early_sass
from warplens.analysis.pipeline import with_sass
from warplens.analysis.result import Result, Status
from warplens.code.function import Function
from warplens.code.listing import listing_of
from warplens.commands.context import Json
from warplens.commands.loops import caption, marked, place_of
from warplens.ide.absence import why_no_code
from warplens.ide.linemap import LineMap, line_map
from warplens.ide.view import Snapshot, View, code_id, source_lines
from warplens.lsp.buffers import OpenFile
from warplens.lsp.checking import Checker, add_sass
from warplens.lsp.session import Session
from warplens.lsp.wire import BadParams, Work
from warplens.process import Cancel
from warplens.structs import replace
from warplens.toolchain.builder import Job

if TYPE_CHECKING:
    from warplens.diff.changes import Change

METHOD = "warplens/code"
CHANGES_METHOD = "warplens/changes"


def code_request(session: Session, checker: Checker, params: object) -> Work:
    if not isinstance(params, dict) or not isinstance(params.get("uri"), str):
        raise BadParams('takes {"uri": …, "sass": true or false}')
    buffer, sass = session.buffers.get(params["uri"]), bool(params.get("sass"))
    if buffer and isinstance(params.get("inView"), str):
        buffer.in_view = params["inView"]

    def answer(cancel: Cancel) -> Json | None:
        if buffer is None:
            return None
        view, version = _settled(session, checker, buffer, sass, cancel, bool(params.get("early")))
        if view.latest is None:
            return None
        built, previous = view.built or view.latest, view.previous
        lines = line_map(built.lines, view.lines)
        kernels = [
            _kernel(result, code, built, lines, built.change_of(result, previous), not view.is_built_behind)
            for result in built.analysis.with_code
            if (code := result.sass if sass else result.ptx)
        ]
        if view.early:
            kernels = _with_early(kernels, view.early, view, sass)
        problem = built.analysis.no_sass if sass else ""
        if not problem and (not kernels or not (view.early or view.latest).has_code or built.analysis.is_partial):
            latest = view.latest.analysis
            errors = (each.message for each in latest.diagnostics if each.is_error)
            problem = next(errors, f"no code: {why_no_code(latest, latest.results)}")
        return {
            "version": version if view.built else buffer.checked.version,
            "stale": view.is_stale(built),
            "partial": built.analysis.is_partial,
            "problem": problem or None,
            "kernels": kernels,
        }

    return answer


def changes_request(session: Session, checker: Checker, params: object) -> Work:
    if not isinstance(params, dict) or not all(isinstance(params.get(key), str) for key in ("uri", "id")):
        raise BadParams('takes {"uri": …, "id": …, "sass": true or false}')
    buffer, wanted, sass = session.buffers.get(params["uri"]), params["id"], bool(params.get("sass"))

    def answer(cancel: Cancel) -> Json | None:
        view = buffer and _settled(session, checker, buffer, sass, cancel)[0]
        if not view or not view.built or not (result := view.built.successor_of(wanted)):
            return None
        if change := view.built.change_of(result, view.previous):
            from warplens.commands.diff import listing_json

            return listing_json(change, sass)
        code = result.sass if sass and result.sass else result.ptx
        assert code is not None
        return {"language": "sass" if code.is_sass else "ptx", "lines": [f" {each}" for each in code.lines]}

    return answer


def _settled(
    session: Session, checker: Checker, buffer: OpenFile, sass: bool, cancel: Cancel, early: bool = False
) -> tuple[View, int]:
    """Once no compile is under way, or an early one will do; with the version of the text that gave its code."""
    with session.lock:
        checker.wait(buffer, cancel, early)
        view, version = buffer.view(), buffer.built_version
    if view.early and early:
        if sass:
            view = replace(view, early=Snapshot(with_early_sass(view.early.analysis, session.builder, Job(cancel))))
        return view, version
    if sass:
        add_sass(session, buffer, Job(cancel))
        if (previous := buffer.previous) and (
            fuller := with_sass(previous.analysis, session.builder, Job(cancel))
        ) is not previous.analysis:
            with session.lock:
                if buffer.previous is previous:
                    buffer.previous = Snapshot(fuller)
    with session.lock:
        return replace(buffer.view(), early=None), buffer.built_version


def _with_early(kernels: list[Json], early: Snapshot, view: View, sass: bool) -> list[Json]:
    lines = line_map(early.lines, view.lines)
    own = {
        code_id(result): _kernel(result, code, early, lines, None, True) | {"early": True}
        for result in early.analysis.with_code
        if (code := result.sass if sass else result.ptx)
    }
    return [*(own.pop(str(each["id"]), each) for each in kernels), *own.values()]


def _kernel(
    result: Result, code: Function, built: Snapshot, lines: LineMap, change: "Change | None", is_judged: bool
) -> Json:
    before = change and change.old
    old, used = before and (before.sass if code.is_sass else before.ptx), result.resources
    analysis, listing = built.analysis, listing_of(code)
    made_by = source_lines(listing.origins, analysis.own_paths)
    defined_in = result.place[0] if result.place else analysis.path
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
        "code": listing.text,
        "sourceLines": [list(filter(None, map(lines.to_new, each))) for each in made_by],
        "loops": [
            {"first": first, "last": last, "label": caption(tie, place_of(tie, analysis.own_paths, lines.near_new))}
            for first, last, tie in marked(code, listing, built.regions.atlas)
        ],
        "changed": change is not None,
        "previous": listing_of(old).text if old and old.lines != code.lines else None,
    }
