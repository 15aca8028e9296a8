"""A small editor: it speaks LSP to a real `warplens serve` on stdio. The benchmarks use it too.

with Client(folder) as client:
    uri = client.open(folder / "a.cu")
    client.settled(uri)                # the diagnostics, once no verdict is under way
    client.change(uri, text)
    sent = client.save(uri)
    seconds = client.published(uri).time - sent
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path

TIMEOUT = 120
DIAGNOSTICS = "textDocument/publishDiagnostics"
STATUS = "warplens/status"
CAPABILITIES = {
    "window": {"workDoneProgress": True},
    "workspace": {"codeLens": {"refreshSupport": True}, "inlayHint": {"refreshSupport": True}},
    "textDocument": {"documentSymbol": {"hierarchicalDocumentSymbolSupport": True}},
}


@dataclass(frozen=True)
class Message:
    body: dict
    time: float
    """time.perf_counter() when it arrived."""

    @property
    def method(self):
        return self.body.get("method")

    @property
    def params(self):
        return self.body.get("params") or {}


class Refusal(Exception):
    """An error response."""

    def __init__(self, error):
        super().__init__(error["message"])
        self.code = error["code"]


class Client:
    def __init__(self, folder, *, trusted=True, settings=None, env=None, command=None, start=True, **initialize):
        """`initialize` replaces keys of the initialize request; with `start=False` none is sent."""
        self.messages: list[Message] = []
        self.texts, self.versions, self._paths = {}, {}, {}
        self._marks = {}
        self._numbers = count(1)
        self._arrived, self._writing = threading.Condition(), threading.Lock()
        self._has_ended = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the client
        self.process = subprocess.Popen(
            command or [sys.executable, "-m", "warplens", "serve"],
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        threading.Thread(target=self._listen, daemon=True).start()
        if start:
            params = {
                "processId": os.getpid(),
                "rootUri": Path(folder).as_uri(),
                "capabilities": CAPABILITIES,
                "initializationOptions": {"trusted": trusted, "settings": settings or {}},
            }
            self.capabilities = self.request("initialize", params | initialize)["capabilities"]
            self.notify("initialized", {})

    def __enter__(self):
        return self

    def __exit__(self, *raised):
        self.stop()

    def stop(self):
        """End the server as an editor that quits does, and return what it logged."""
        try:
            self.process.stdin.close()
            self.process.wait(20)
        except (OSError, subprocess.TimeoutExpired):
            self.process.kill()
            self.process.wait()
        return self.log()

    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")

    def _listen(self):
        with self.process.stdout as output:
            length = 0
            while line := output.readline():
                if line.startswith(b"Content-Length:"):
                    length = int(line.split(b":")[1])
                elif not line.strip():
                    data, now = output.read(length), time.perf_counter()
                    self._take(Message(json.loads(data), now))
        with self._arrived:
            self._has_ended = True
            self._arrived.notify_all()

    def _take(self, message):
        with self._arrived:
            self.messages.append(message)
            self._arrived.notify_all()
        if message.method and "id" in message.body:
            # On a thread of its own, so that a large message on its way out never keeps us from reading.
            threading.Thread(target=self._agree, args=(message.body["id"],), daemon=True).start()

    def _agree(self, number):
        try:
            self.send(id=number, result=None)
        except (OSError, ValueError):
            return  # The server has been stopped.

    def send_bytes(self, body):
        with self._writing:
            self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self.process.stdin.flush()

    def send(self, **message):
        self.send_bytes(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def notify(self, method, params=None):
        self.send(method=method, params=params)

    def wait(self, fits, since=0, timeout=None):
        """The first message from index `since` on that fits."""
        deadline = time.monotonic() + (timeout or TIMEOUT)
        with self._arrived:
            while True:
                for message in self.messages[since:]:
                    if fits(message):
                        return message
                since = len(self.messages)
                if self._has_ended or not self._arrived.wait(deadline - time.monotonic()):
                    last = [each.body for each in self.messages[-4:]]
                    raise TimeoutError(f"no such message came. The last were {last}. The log: {self.log()}")

    def ask(self, method, params):
        """Send a request, and return what `answer` takes."""
        asked = next(self._numbers), len(self.messages)
        self.send(id=asked[0], method=method, params=params)
        return asked

    def answer(self, asked):
        body = self.wait(lambda each: not each.method and each.body["id"] == asked[0], asked[1]).body
        if "error" in body:
            raise Refusal(body["error"])
        return body["result"]

    def request(self, method, params=None):
        return self.answer(self.ask(method, params))

    def command(self, name, **arguments):
        return self.request("workspace/executeCommand", {"command": f"warplens.{name}", "arguments": [arguments]})

    def at(self, method, uri, line, character=0):
        """A request on a position, which counts from 0."""
        place = {"textDocument": {"uri": uri}, "position": {"line": line, "character": character}}
        return self.request(f"textDocument/{method}", place)

    def mark(self, uri):
        """`published` and `settled` look only at what comes after this. Opening, changing and saving mark too."""
        self._marks[uri] = len(self.messages)

    def open(self, place, text=None):
        """`place` is a path, or the URI of an untitled buffer. A path's text is written to it, or read from it."""
        uri = place
        if isinstance(place, Path):
            uri = place.as_uri()
            self._paths[uri] = place
            if text is None:
                text = place.read_bytes().decode()
            else:
                place.write_bytes(text.encode())
        self.texts[uri], self.versions[uri] = text, 1
        self.mark(uri)
        opened = {"uri": uri, "languageId": "cuda-cpp", "version": 1, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": opened})
        return uri

    def change(self, uri, text, changes=None):
        """`changes` are incremental ones that lead to `text`."""
        self.texts[uri] = text
        self.versions[uri] += 1
        self.mark(uri)
        changed = {"uri": uri, "version": self.versions[uri]}
        self.notify("textDocument/didChange", {"textDocument": changed, "contentChanges": changes or [{"text": text}]})

    def save(self, uri, text=None):
        """Returns time.perf_counter() as didSave is sent."""
        if text is not None:
            self.change(uri, text)
        if uri in self._paths:
            self._paths[uri].write_bytes(self.texts[uri].encode())
        self.mark(uri)
        sent = time.perf_counter()
        self.notify("textDocument/didSave", {"textDocument": {"uri": uri}})
        return sent

    def close(self, uri):
        self.mark(uri)
        self.notify("textDocument/didClose", {"textDocument": {"uri": uri}})

    def published(self, uri, fits=lambda diagnostics: True):
        """The first diagnostics that fit since the mark; for an open file, those of its newest version."""

        def is_it(message):
            said = message.params
            is_current = said.get("version") in (None, self.versions.get(uri))
            return message.method == DIAGNOSTICS and said["uri"] == uri and is_current and fits(said["diagnostics"])

        return self.wait(is_it, self._marks.get(uri, 0))

    def status(self, uri, states=("done", "error")):
        """The first status of the newest version since the mark that is in one of these states."""
        wanted = [(uri, self.versions[uri], state) for state in states]
        return self.wait(
            lambda each: each.method == STATUS and tuple(map(each.params.get, ("uri", "version", "state"))) in wanted,
            self._marks[uri],
        )

    def settled(self, uri):
        self.status(uri)
        return self.diagnostics(uri)

    def diagnostics(self, uri):
        """Those that an editor would be showing now."""
        said = self.said(DIAGNOSTICS)
        return next((each["diagnostics"] for each in reversed(said) if each["uri"] == uri), [])

    def said(self, method, since=0):
        return [each.params for each in self.messages[since:] if each.method == method]
