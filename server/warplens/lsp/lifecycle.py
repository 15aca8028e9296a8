"""The notifications that change what the server knows: start-up, settings, folders and texts."""

import threading
from collections.abc import Iterable
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from warplens.lsp.buffers import Text
from warplens.lsp.checking import Checker
from warplens.lsp.commands import Tuning
from warplens.lsp.editor import read_abilities
from warplens.lsp.options import read_options
from warplens.lsp.positions import Columns, path_of
from warplens.lsp.session import Session


def register(server: LanguageServer, session: Session, checker: Checker, look_at_disk: threading.Event) -> None:
    buffers, editor = session.buffers, session.editor

    def recheck_all() -> None:
        checker.closed_files.forget()
        for buffer in buffers:
            checker.recheck(buffer)

    def configure(values: object) -> None:
        if (options := read_options(values)) != session.options:
            session.options = options
            if options.fault:
                editor.say(types.MessageType.Error, options.fault)
            recheck_all()

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        given = params.initialization_options if isinstance(params.initialization_options, dict) else {}
        agreed = server.workspace.position_encoding or types.PositionEncodingKind.Utf16
        encoding = types.PositionEncodingKind(agreed).value
        editor.abilities = read_abilities(params.capabilities, encoding, given.get("clientCommands") is True)
        editor.follow(params.process_id)
        session.trusted = given.get("trusted") is True
        buffers.folders = _paths([each.uri for each in params.workspace_folders or ()] or [server.workspace.root_uri])
        with session.lock:
            configure(given.get("settings"))

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def change_settings(params: types.DidChangeConfigurationParams) -> None:
        if isinstance(params.settings, dict) and "warplens" in params.settings:
            with session.lock:
                configure(params.settings["warplens"])

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def change_folders(params: types.DidChangeWorkspaceFoldersParams) -> None:
        removed = _paths(each.uri for each in params.event.removed)
        with session.lock:
            kept = [folder for folder in buffers.folders if folder not in removed]
            buffers.folders = kept + _paths(each.uri for each in params.event.added)
            recheck_all()

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def change_files(params: types.DidChangeWatchedFilesParams) -> None:
        look_at_disk.set()

    @server.feature(types.WINDOW_WORK_DONE_PROGRESS_CANCEL)
    def cancel_progress(params: types.WorkDoneProgressCancelParams) -> None:
        editor.cancel(params.token)

    def close(uri: str) -> None:
        if buffer := buffers.get(uri):
            session.diagnostics.drop(lambda producer: producer == Tuning(buffer.path))
            checker.close(buffer)
            buffers.close(buffer)

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def did_open(params: types.DidOpenTextDocumentParams) -> None:
        opened = params.text_document
        with session.lock:
            close(opened.uri)
            checker.check(buffers.open(opened.uri, Text(opened.text, opened.version)))

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def did_change(params: types.DidChangeTextDocumentParams) -> None:
        with session.lock:
            if buffer := buffers.get(params.text_document.uri):
                text = buffer.text.written
                for change in params.content_changes:
                    text = Columns(editor.abilities.encoding).edited(text, change)
                buffer.text = Text(text, params.text_document.version)
                session.diagnostics.edited(buffer)
                checker.typed(buffer)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE, types.SaveOptions(include_text=False))
    def did_save(params: types.DidSaveTextDocumentParams) -> None:
        with session.lock:
            if buffer := buffers.get(params.text_document.uri):
                if params.text is not None and params.text != buffer.text.written:
                    buffer.text = Text(params.text, buffer.text.version)
                session.diagnostics.drop(lambda producer: producer == Tuning(buffer.path))
                checker.check(buffer)
        look_at_disk.set()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def did_close(params: types.DidCloseTextDocumentParams) -> None:
        with session.lock:
            close(params.text_document.uri)


def _paths(uris: Iterable[str | None]) -> list[Path]:
    return [path for uri in uris if (path := path_of(uri or ""))]
