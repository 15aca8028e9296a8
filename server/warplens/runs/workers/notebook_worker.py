"""Run each notebook as one test, in its own folder and a kernel of its own. The file is never written."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Any

from .channel import Channel
from .mailbox import Message

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SOURCE = re.compile(r'(?<!\\)"source"\s*:\s*(\[\s*)?')
_CELL_FRAME = re.compile(r"Cell In ?\[(\d+)\], line (\d+)")


def _cell_starts(text: str, cells: int) -> list[tuple[int, bool]]:
    """For each cell, the file's line on which its source starts, and whether each source line has a line of its own."""
    starts, line, counted = [], 1, 0
    for found in _SOURCE.finditer(text):
        line += text.count("\n", counted, found.end())
        counted = found.end()
        starts.append((line, "\n" in (found[1] or "")))
    return starts if len(starts) == cells else [(1, False)] * cells


def _client(notebook: Any, folder: str, options: Message) -> Any:
    from jupyter_client.manager import AsyncKernelManager
    from nbclient import NotebookClient

    def echo(outputs: object, message: Message, *rest: object) -> None:
        """Takes the place of nbclient's own, which keeps all output in memory."""
        content = message["content"]
        shown = content.get("data", {}).get("text/plain")
        sys.stdout.write(content.get("text") or (f"{shown}\n" if shown else ""))

    # Sockets in the file system, so that no port is opened.
    manager: Any = AsyncKernelManager(transport="ipc", ip=os.path.join(options["scratch"], "kernel"))
    manager.connection_file = os.path.join(options["scratch"], "kernel.json")
    wanted = notebook.metadata.get("kernelspec", {})
    if (
        wanted.get("name") in manager.kernel_spec_manager.find_kernel_specs()
        or wanted.get("language", "python") != "python"
    ):
        manager.kernel_name = wanted["name"]
    if manager.kernel_name == "python3" and options["kernel_python"]:
        manager.kernel_spec.argv[0] = options["kernel_python"]
    client: Any = NotebookClient(notebook, km=manager, timeout=None, resources={"metadata": {"path": folder}})
    client.shutdown_kernel, client.force_raise_errors, client.output = "immediate", False, echo
    return client


def _run(channel: Channel, test: str, path: str) -> Message:
    import nbformat
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    with open(path, encoding="utf-8-sig") as file:
        text = file.read()
    notebook = nbformat.reads(text, as_version=4)
    starts = _cell_starts(text, len(notebook.cells))
    started: list[int] = []

    def on_cell(cell: object, cell_index: int) -> None:
        started.append(cell_index)
        channel.begin(test, starts[cell_index][0])

    client = _client(notebook, os.path.dirname(path), channel.options)
    client.on_cell_execute = on_cell
    client.on_notebook_complete = lambda notebook: channel.begin(None)
    try:
        client.execute(cleanup_kc=True)
    except (CellExecutionError, DeadKernelError) as error:
        line, spread = starts[started[-1]] if started else (1, False)
        cell = f"cell {started[-1] + 1}" if started else "before the first cell"
        if isinstance(error, DeadKernelError):
            return {"status": "crashed", "reason": f"{cell}: the kernel died", "path": path, "line": line}
        details = _COLOUR.sub("", str(error))
        if spread and (frame := _CELL_FRAME.search(details)):
            line += int(frame[2]) - 1
        reason = f"{cell}: {error.ename}: {error.evalue}".partition("\n")[0].rstrip(": ")
        return {"status": "failed", "reason": reason, "details": details, "path": path, "line": line}
    return {"status": "passed"} if started else {"status": "skipped", "reason": "it has no code to run"}


def main() -> int:
    channel = Channel()
    paths = {os.path.relpath(path, channel.options["folder"]): path for path in channel.options["paths"]}
    for test in channel.offer({"id": name, "name": name, "path": path, "line": 1} for name, path in paths.items()):
        channel.begin(None)  # A kernel's start is no cell's time, and nor is its end.
        try:
            outcome = _run(channel, test, paths[test])
        except Exception as error:  # Jupyter's libraries raise many kinds for a broken notebook or kernel.
            cause = error.__cause__ if isinstance(error.__cause__, json.JSONDecodeError) else error
            outcome = {
                "status": "failed",
                "reason": f"can't be run: {type(cause).__name__}: {cause}".partition("\n")[0],
            }
        channel.report(**outcome)
    return 0
