"""`textDocument/codeAction`. It may judge checks, so it runs beside other requests."""

from lsprotocol import types

from warplens.ide.actions import Action, actions
from warplens.lsp.features import Seen, seen
from warplens.lsp.session import Session
from warplens.lsp.wire import Work
from warplens.process import Cancel

KINDS = [types.CodeActionKind.QuickFix, types.CodeActionKind.RefactorRewrite]


def action_request(session: Session, params: types.CodeActionParams) -> Work:
    file, stretch = seen(session, params.text_document), params.range
    wanted = tuple(f"{getattr(kind, 'value', kind)}." for kind in params.context.only or ())
    is_asked = params.context.trigger_kind is not types.CodeActionTriggerKind.Automatic

    def answer(cancel: Cancel) -> list[types.CodeAction]:
        if not file or stretch.start.line >= len(file.view.lines):
            return []
        offered = actions(file.view, stretch.start.line + 1, stretch.end.line + 1, is_asked)
        return [
            _convert(each, file, params) for each in offered if not wanted or f"{_kind(each).value}.".startswith(wanted)
        ]

    return answer


def _kind(action: Action) -> types.CodeActionKind:
    return KINDS[action.mends is None]


def _convert(action: Action, file: Seen, params: types.CodeActionParams) -> types.CodeAction:
    fix, mends = action.fix, action.mends
    edit = types.TextEdit(file.columns.range(file.view.lines, fix.span), fix.text.replace("\n", file.line_end))
    return types.CodeAction(
        title=fix.title,
        kind=_kind(action),
        diagnostics=[each for each in params.context.diagnostics if mends and each.message == mends.message] or None,
        edit=types.WorkspaceEdit(changes={params.text_document.uri: [edit]}),
        is_preferred=True if mends and len(mends.fixes) == 1 else None,
    )
