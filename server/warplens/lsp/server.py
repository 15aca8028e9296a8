"""Put the server together, run it on standard input and output, and end it with the editor."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from warplens import __version__
from warplens.lsp import code_view, edits, features, interpreter, lifecycle
from warplens.lsp.checking import SETTLE_SECONDS, Checker
from warplens.lsp.commands import TITLES, command_request
from warplens.lsp.editor import Editor
from warplens.lsp.session import Session
from warplens.lsp.symbols import symbol_request
from warplens.lsp.wire import Wire, log

POLL_SECONDS = 0.5


def serve(folder: Path) -> NoReturn:
    logging.basicConfig(format="%(asctime)s %(name)s: %(message)s", level=logging.WARNING)
    # Whatever prints by mistake must not land among the messages.
    output = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    server = LanguageServer("warplens", __version__, protocol_cls=Wire)
    wire = server.protocol
    assert isinstance(wire, Wire)
    session = Session(Editor(wire), folder)
    checker, look_at_disk = Checker(session), threading.Event()
    lifecycle.register(server, session, checker, look_at_disk)
    features.register(server, wire, session)
    server.feature(code_view.METHOD)(partial(code_view.code_request, session, checker))
    server.feature(code_view.CHANGES_METHOD)(partial(code_view.changes_request, session, checker))
    actions, symbols = types.CodeActionOptions(edits.KINDS), types.DocumentSymbolOptions("warplens")
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, actions)(partial(edits.action_request, session))
    server.feature(types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, symbols)(partial(symbol_request, session))
    for name in TITLES:
        server.command(name)(partial(command_request, session, checker.closed_files))

    interpreter.prepare()
    threading.Thread(target=_keep_watch, args=(wire, session.editor, checker, look_at_disk), daemon=True).start()
    is_shut_down = False
    with suppress(KeyboardInterrupt):
        is_shut_down = wire.serve(sys.stdin.buffer, output)
    try:
        wire.close()
        session.builder.close()
    finally:
        # Not waiting for analyses: the reaper ends their compilers and removes their files as soon as we are gone.
        os._exit(0 if is_shut_down else 1)


def _keep_watch(wire: Wire, editor: Editor, checker: Checker, look_at_disk: threading.Event) -> None:
    _warm_up(wire)
    while True:
        if look_at_disk.wait(POLL_SECONDS):
            time.sleep(SETTLE_SECONDS)  # The saved file's own verdicts go first.
            look_at_disk.clear()
        try:
            if editor.has_died():
                return signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
            checker.poll()
        except Exception:
            log.exception("watching files failed")


def _warm_up(wire: Wire) -> None:
    """The converter writes its code for each type on first use, which would add 15 ms to the first failure."""
    nowhere = types.Range(types.Position(0, 0), types.Position(0, 0))
    note = types.DiagnosticRelatedInformation(types.Location("", nowhere), "")
    sample = types.Diagnostic(nowhere, "", types.DiagnosticSeverity.Error, related_information=[note])
    wire.encode(types.PublishDiagnosticsParams("", [sample]))
