"""Time a real server from the save of an edited kernel to that kernel's failure. No file is written."""

import os
import re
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
from warplens.source.document import read_document
from warplens.toolchain.builder import Builder, Job

SLOW_SECONDS = 15
"""Behind a compile that takes longer, the next round doesn't wait for the whole file's verdict."""
_PEER_SECONDS = 4
_CHECK = "// CHECK-NOT: nanosleep.u32 77\n"
_MARK = "/* edited here */"
_numbers = count(77_000)


@dataclass(frozen=True)
class Times:
    """Medians, in seconds."""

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
        uri = client.open(path.as_uri(), read_source(path))
        if errors := [each["message"] for each in client.settled(uri) if each["severity"] == 1]:
            raise SystemExit(f"{path}: {errors[0]}")
        code = client.request("warplens/code", {"uri": uri})["kernels"]
        client.save(uri, _marked(path, {each["line"] for each in code if each["definedIn"] == uri}, rounds))
        client.settled(uri)
        _rest(client)
        nvcc = median(_peer(path, settings, rounds))
        samples: list[tuple[float, float | None]] = []
        for number in range(rounds):
            sent, failed = _save(client, uri, number)
            samples.append((failed - sent, client.status(uri).time - sent if nvcc < SLOW_SECONDS else None))
            if nvcc < SLOW_SECONDS:
                _rest(client)
        hurried = [_save(client, uri, number // 2) for number in range(2 * rounds)][1::2]
    wholes = [whole for _, whole in samples if whole]
    failure, second = median(each for each, _ in samples), median(failed - sent for sent, failed in hurried)
    return Times(nvcc, failure, median(wholes) if wholes else None, second)


def _marked(path: Path, lines_with_code: set[int], most: int) -> str:
    """With a check and a place to edit in some kernels, spread evenly over the file."""
    document = read_document(path, text := read_source(path))
    items = [each.item for each in attach(document).kernels if each.item.name_span.line in lines_with_code]
    items = [each for each in items if text[each.end - 1] == "}"]
    if not items:
        raise SystemExit(f"{path}: no kernel to edit")
    for item in dict.fromkeys(items[(2 * each + 1) * len(items) // (2 * most)] for each in reversed(range(most))):
        start = document.lines.start(item.first_line)
        text = f"{text[:start]}{_CHECK}{text[start : item.end - 1]}{_MARK}{text[item.end - 1 :]}"
    return text


def _save(client: lsp.Client, uri: str, turn: int) -> tuple[float, float]:
    """Code that no cache has, and whose failure says which save it is of."""
    text, number = client.texts[uri], next(_numbers)
    places = list(re.finditer(rf'{re.escape(_MARK)}(?:asm volatile\(".*?"\);)?', text))
    place = places[turn % len(places)]
    sent = client.save(
        uri, f'{text[: place.start()]}{_MARK}asm volatile("nanosleep.u32 {number};");{text[place.end() :]}'
    )
    return sent, client.published(uri, lambda said: f"nanosleep.u32 {number}" in repr(said)).time


def _peer(path: Path, settings: dict[str, list[str]], rounds: int) -> Iterator[float]:
    """`nvcc -ptx` on what the server compiles, which for a header is its includer."""
    choices = Choices(read_overrides(settings | {"compile-timeout": 1800}, path.parent, "the benchmark"), trusted=True)
    unit = next(
        iter(analyse(Request(path, choices=choices, folder=path.parent), Builder(), Job()).artifacts.values())
    ).unit
    spent = 0.0
    for _ in range(rounds):
        if spent < _PEER_SECONDS:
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
