"""`textDocument/documentSymbol`. It parses the text as it is now, so it runs beside other requests."""

from lsprotocol import types

from warplens.analysis.inputs import Request, load
from warplens.lsp.features import Seen, seen
from warplens.lsp.session import Session
from warplens.lsp.wire import Work
from warplens.process import Cancel
from warplens.source.attach import Kernel, attach
from warplens.source.text import Unreadable


def symbol_request(session: Session, params: types.DocumentSymbolParams) -> Work:
    file = seen(session, params.text_document)

    def answer(cancel: Cancel) -> list[types.DocumentSymbol] | list[types.SymbolInformation] | None:
        if not file:
            return None
        latest = file.view.latest
        try:
            is_known = latest and latest.analysis.kernels and latest.analysis.text == file.view.lines.text
            document = load(Request(file.view.path, file.view.lines.text))
            kernels = latest.analysis.kernels if latest and is_known else attach(document).kernels
        except Unreadable:
            return None
        symbols = [_symbol(kernel, file) for kernel in kernels]
        if session.editor.abilities.nested_symbols:
            return symbols
        uri = params.text_document.uri
        return [types.SymbolInformation(types.Location(uri, each.range), each.name, each.kind) for each in symbols]

    return answer


def _symbol(kernel: Kernel, file: Seen) -> types.DocumentSymbol:
    """A kernel's range takes in its directives, which are its children."""
    item, lines, columns = kernel.item, file.view.lines, file.columns
    children = [
        types.DocumentSymbol(each.name, types.SymbolKind.Property, stretch, stretch, each.argument)
        for each in kernel.directives
        for stretch in [columns.range(lines, each.span)]
    ]
    last = max(item.last_line, item.name_span.line)
    start = columns.position(lines, min([item.first_line, *(each.line for each in kernel.directives)]), 1)
    whole = types.Range(start, columns.position(lines, last, len(lines.line(last)) + 1))
    name = columns.range(lines, item.name_span)
    return types.DocumentSymbol(item.name, types.SymbolKind.Function, whole, name, "kernel", children=children)
