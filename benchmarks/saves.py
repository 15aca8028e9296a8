"""Time a real server from the save of an edited kernel to that kernel's failure. No file is written."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from statistics import median

import psutil

from tests.lsp import client as lsp
from warplens.analysis.inputs import Request
from warplens.analysis.pipeline import analyse
from warplens.project.build import Choices
from warplens.project.files import read_source
from warplens.project.settings import read_overrides
from warplens.source.attach import attach
from warplens.source.document import Document, read_document
from warplens.source.items import Item
from warplens.toolchain.builder import Builder, Job

SLOW_SECONDS = 4
"""A compile that takes longer is timed once, and its final verdict is not waited for."""
_CHECK = "// CHECK-NOT: nanosleep.u32 77\n"
_numbers = count(77_000)


@dataclass(frozen=True)
class Times:
    """In seconds: medians, but for `whole`."""

    nvcc: float
    failure: float
    whole: float | None
    """Until the whole file's verdict, which ptxas makes final."""
    second: float
    """Until the failure, for a save that comes as soon as the one before has shown its own."""


def timed(command: Sequence[str | Path], **env: str) -> float:
    started = time.perf_counter()
    subprocess.run(command, env={**os.environ, **env}, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def time_saves(path: Path, flags: Sequence[str], arch: str, rounds: int) -> Times:
    """Each round edits another kernel, if the file has that many."""
    settings = {"flags": list(flags), "arch": [arch]}
    with lsp.Client(path.parent, settings=settings | {"compileTimeout": 1800}) as client:
        uri = client.open(path.as_uri(), text := read_source(path))
        if errors := [each["message"] for each in client.settled(uri) if each["severity"] == 1]:
            raise SystemExit(f"{path}: {errors[0]}")
        code = client.request("warplens/code", {"uri": uri})["kernels"]
        document, lines = read_document(path, text), {each["line"] for each in code if each["definedIn"] == uri}
        items = [each.item for each in attach(document).kernels if each.item.name_span.line in lines]
        if not (items := [each for each in items if text[each.end - 1] == "}"]):
            raise SystemExit(f"{path}: no kernel to edit")
        _rest(client)
        nvcc, samples = median(_peer(path, settings, rounds)), []
        for number in range(rounds):
            item = items[(2 * number + 1) * len(items) // (2 * rounds)]
            samples.append([_save(client, uri, document, item)[1] for _ in range(2)])
            client.save(uri, text)  # Which is cached, and ends the whole compile.
            client.settled(uri)
            _rest(client)
        whole = None
        if nvcc < SLOW_SECONDS:
            sent = _save(client, uri, document, items[len(items) // 2])[0]
            whole = client.status(uri).time - sent
    failure, second = map(median, zip(*samples, strict=True))
    return Times(nvcc, failure, whole, second)


def _save(client: lsp.Client, uri: str, document: Document, item: Item) -> tuple[float, float]:
    """Code that no cache has, and whose failure says which save it is of. Returns when, and how long that took."""
    text, start, added = document.text, document.lines.start(item.first_line), f"nanosleep.u32 {next(_numbers)}"
    edited = f'{text[:start]}{_CHECK}{text[start : item.end - 1]}asm volatile("{added};");{text[item.end - 1 :]}'
    sent = client.save(uri, edited)
    return sent, client.published(uri, lambda said: added in repr(said)).time - sent


def _peer(path: Path, settings: dict[str, list[str]], rounds: int) -> Iterator[float]:
    """`nvcc -ptx` on what the server compiles, which for a header is its includer."""
    choices = Choices(read_overrides(settings | {"compile-timeout": 1800}, path.parent, "the benchmark"), trusted=True)
    unit = next(
        iter(analyse(Request(path, choices=choices, folder=path.parent), Builder(), Job()).artifacts.values())
    ).unit
    spent = 0.0
    for _ in range(rounds):
        if spent < SLOW_SECONDS:
            command = [
                unit.nvcc.path,
                "-ptx",
                "-w",
                f"-arch={unit.target}",
                *map(str, unit.flags),
                unit.path,
                "-o",
                "-",
            ]
            spent += (seconds := timed(command))
            yield seconds


def _rest(client: lsp.Client) -> None:
    """Until the server and its compilers have nothing left to do."""
    server, before = psutil.Process(client.process.pid), -1.0
    while True:
        used = 0.0
        for each in (server, *server.children(recursive=True)):
            with suppress(psutil.Error):
                used += sum(each.cpu_times()[:4])
        if 0 <= used - before < 0.03:
            return
        before = used
        time.sleep(0.3)
