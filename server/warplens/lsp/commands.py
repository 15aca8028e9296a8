"""`workspace/executeCommand`: the command line's commands, on the editor's texts and settings."""

import os
import time
from functools import partial
from importlib import import_module
from pathlib import Path

from lsprotocol import types
from msgspec import Struct

from warplens.commands.context import Context, Json, Outcome
from warplens.commands.options import read_options
from warplens.lsp.closed_files import ClosedFiles
from warplens.lsp.positions import path_of
from warplens.lsp.session import Session
from warplens.lsp.wire import BadParams, Work
from warplens.process import Cancel
from warplens.project.settings import find_settings
from warplens.structs import replace

TITLES = {
    "warplens.check": "Checking kernels",
    "warplens.show": "Compiling",
    "warplens.diff": "Comparing",
    "warplens.runTests": "Running tests",
    "warplens.runCollectives": "Testing collectives",
    "warplens.tune": "Tuning",
}


class Tuning(Struct, frozen=True):
    """The producer of a file's tuning diagnostics."""

    path: Path


def command_request(session: Session, closed_files: ClosedFiles, params: types.ExecuteCommandParams) -> Work:
    given = (params.arguments[0] if params.arguments else None) or {}
    if len(params.arguments or ()) > 1 or not isinstance(given, dict) or not isinstance(given.get("uri") or "", str):
        raise BadParams(f'{params.command} takes one object, such as {{"uri": "file:///project/a.cu"}}')
    arguments = {key: value for key, value in given.items() if key != "uri" and value is not None}
    buffer = session.buffers.get(uri := given.get("uri") or "")
    path = buffer.path if buffer else path_of(uri)
    if uri and not path:
        raise BadParams(f"{uri} is neither a file nor an open buffer")
    name, token, editor = params.command.removeprefix("warplens."), params.work_done_token, session.editor
    workspace, texts = session.buffers.folder_of(path), {each.path: each.text for each in session.buffers}
    written = {place: text.written for place, text in texts.items()}
    overrides, excludes = session.options.overrides(workspace), partial(session.options.excludes, folder=workspace)
    base = Context(
        workspace, overrides, session.trusted, written, builder=session.builder, excludes=excludes, keeps_going=True
    )

    def answer(cancel: Cancel) -> Json:
        folder = _working_folder(path, workspace, runs_tests=name.startswith("run"))
        with editor.progress(TITLES[params.command], cancel, token) as progress:
            context = replace(base, folder=folder, progress=progress, cancel=cancel)
            if name.startswith("run"):
                from warplens.lsp import test_runs

                module = import_module("warplens.commands.run_report")
                report: Outcome = test_runs.run(session, name == "runCollectives", path, arguments, context, token)
            else:
                module = import_module(f"warplens.commands.{name}")
                named = {"paths": [str(path or folder)], **arguments}
                started_ns = time.time_ns()
                report = own = module.run(read_options(named, module.OPTIONS), context)
                if name == "check":
                    closed_files.show(own.analyses, overrides.compile_commands, started_ns)
        if name == "tune" and path:
            with session.lock:
                session.diagnostics.put(
                    Tuning(path), report.diagnostics, {path: texts[path].lines} if path in texts else {}
                )
        # Our own extension draws the report. Other editors throw it away.
        if not editor.abilities.client_commands and report.headline:
            editor.say(types.MessageType.Info if report.ok else types.MessageType.Warning, report.headline)
        return dict(module.to_json(report, context))

    return answer


def _working_folder(path: Path | None, workspace: Path, runs_tests: bool) -> Path:
    """A command runs in the folder that it names. A file's tests run beside its warplens.toml."""
    if path is None or os.path.isdir(path):
        return path or workspace
    if runs_tests and (settings := find_settings(path.parent)).path and not workspace.is_relative_to(settings.folder):
        return settings.folder
    return workspace
