"""`textDocument/codeAction`. It may judge checks, so it runs beside other requests."""

from lsprotocol import types

from warplens.analysis.pipeline import with_sass
from warplens.ide.actions import Action, actions
from warplens.ide.view import Snapshot
from warplens.lsp.features import Seen, seen
from warplens.lsp.session import Session
from warplens.lsp.settings_fixes import settings_fixes
from warplens.lsp.wire import Work
from warplens.model import Fix
from warplens.process import Cancel
from warplens.structs import replace
from warplens.toolchain.builder import Job

KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite]


def action_request(session: Session, params: types.CodeActionParams) -> Work:
    asked, stretch = seen(session, params.text_document), params.range
    wanted = tuple(f"{getattr(kind, 'value', kind)}." for kind in params.context.only or ())
    is_asked = params.context.trigger_kind is not types.CodeActionTriggerKind.Automatic

    def answer(cancel: Cancel) -> list[types.CodeAction]:
        file = asked
        if is_asked and file and (latest := file.view.latest) and not file.view.is_stale(latest):
            # A pin counts on SASS too, which may still be on its way.
            analysis = with_sass(latest.analysis, session.builder, Job(cancel))
            if analysis is not latest.analysis:
                file = replace(file, view=replace(file.view, latest=Snapshot(analysis)))
        if not file or stretch.start.line >= len(file.view.lines):
            return []
        offered = actions(file.view, stretch.start.line + 1, stretch.end.line + 1, is_asked)
        found = [_convert(each, file, params) for each in offered]
        found += settings_fixes(file, params, can_save=session.editor.abilities.client_commands)
        return [each for each in found if not wanted or f"{getattr(each.kind, 'value', '')}.".startswith(wanted)]

    return answer


def _kind(action: Action) -> types.CodeActionKind:
    return KINDS[action.mends is None]


def _edit(fix: Fix, file: Seen) -> types.TextEdit:
    lines, span = file.view.lines, fix.span
    stretch = file.columns.range(lines, span)
    if span.end > len(lines.line(span.line)) + 1:
        stretch = types.Range(stretch.start, types.Position(span.line, 0))
    return types.TextEdit(stretch, fix.text.replace("\n", file.line_end))


def _convert(action: Action, file: Seen, params: types.CodeActionParams) -> types.CodeAction:
    fix, mends = action.fix, action.mends
    return types.CodeAction(
        title=fix.title,
        kind=_kind(action),
        diagnostics=[each for each in params.context.diagnostics if mends and each.message == mends.message] or None,
        edit=types.WorkspaceEdit(
            changes={params.text_document.uri: [_edit(each, file) for each in (fix, *action.further)]}
        ),
        is_preferred=True if mends and len(mends.fixes) == 1 else None,
    )
