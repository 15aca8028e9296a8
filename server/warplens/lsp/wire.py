"""pygls's protocol, mended: every request gets a response, any thread may send, and a cancel reaches the work."""

import json
import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol

from warplens.model import UserError
from warplens.process import Cancel, Cancelled
from warplens.source.text import readable

MAX_MESSAGE_BYTES = 128 << 20
_LENGTH = re.compile(rb"(?i)content-length: *([0-9]{1,15})\s*\Z")
log = logging.getLogger("warplens")

Work = Callable[[Cancel], object]
"""The slow part of a request, which runs on a thread of its own and returns the result."""


class BadParams(Exception):
    """A request's parameters are not what its method takes."""


class Wire(LanguageServerProtocol):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # The session keeps the texts, since pygls's workspace corrupts one that holds a form feed.
        for method in (types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_CLOSE):
            del self.fm.builtin_features[method]
        del self.fm.builtin_features[types.WINDOW_WORK_DONE_PROGRESS_CANCEL]
        self.slow: dict[str, Callable[[Any], Work]] = {}
        """Requests that may take long. Each reads its plain parameters, and the state, in the order of messages."""
        self._running: dict[int | str, tuple[Cancel, threading.Thread]] = {}
        self._asked: dict[object, Callable[[], None]] = {}
        self._output: BinaryIO | None = None
        self._writing = threading.Lock()
        self._is_initialized = self.is_shut_down = False

    def serve(self, source: BinaryIO, output: BinaryIO) -> None:
        """Until `exit`, or the end of the input."""
        self._output = output
        self.set_writer(self)
        for body in _bodies(source):
            try:
                message = json.loads(body.decode("utf-8", "surrogateescape"), strict=False)
            except (ValueError, RecursionError):
                self._refuse(None, types.ErrorCodes.ParseError, "the message is not JSON, or is too large")
                continue
            if not isinstance(message, dict) or not isinstance(message.get("id"), int | str | None):
                self._refuse(None, types.ErrorCodes.InvalidRequest, "the message is not a JSON-RPC object")
            elif message.get("method") == types.EXIT:
                return
            else:
                self._receive(message)

    def write(self, data: bytes) -> None:
        # If the editor has gone, the end of the input is about to say so.
        with self._writing, suppress(OSError):
            assert self._output is not None
            self._output.write(data)
            self._output.flush()

    def close(self) -> None:
        """Cancel the requests under way, and give them a moment to end what they started."""
        running = list(self._running.values())
        for cancel, _ in running:
            cancel.cancel()
        for _, thread in running:
            thread.join(5)

    def encode(self, value: object) -> bytes:
        """Plain values go as they are, which is several times quicker than through the converter."""
        text = json.dumps(value, default=self._converter.unstructure, ensure_ascii=False, separators=(",", ":"))
        try:
            return text.encode()
        except UnicodeEncodeError:  # Bytes of a file that weren't UTF-8. Some editors drop a message that has them.
            return readable(text).encode(errors="replace")

    def send(self, **message: object) -> None:
        self._frame(self.encode({"jsonrpc": "2.0", **message}))

    def _frame(self, body: bytes) -> None:
        self.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def ask(self, number: str, method: str, params: object, agreed: Callable[[], None]) -> None:
        self._asked[number] = agreed
        self.send(id=number, method=method, params=params)

    def _receive(self, message: dict[str, Any]) -> None:
        method, number, params = message.get("method"), message.get("id"), message.get("params")
        is_response = method is None and ("result" in message or "error" in message)
        if not is_response and (not isinstance(method, str) or message.get("jsonrpc") != "2.0"):
            self._refuse(number, types.ErrorCodes.InvalidRequest, 'a request needs a method, and "jsonrpc": "2.0"')
            return
        problem: tuple[int, str] | None = None
        try:
            if is_response:
                if (agreed := self._asked.pop(number, None)) and "error" not in message:
                    agreed()
            elif self.is_shut_down or (self._is_initialized and method == types.INITIALIZE):
                problem = types.ErrorCodes.InvalidRequest, "the server is shut down, or was initialized already"
            elif not self._is_initialized and method != types.INITIALIZE:
                problem = types.ErrorCodes.ServerNotInitialized, "send initialize first"
            elif method == types.CANCEL_REQUEST:
                if running := self._running.get(self.read(params, types.CancelParams).id):
                    running[0].cancel()
            elif method in self.slow and number is not None:
                self._start(number, self.slow[method](params))
            elif method in self.fm.features and method not in self.fm.builtin_features:
                result = self.fm.features[method](self._typed(message).params)
                if isinstance(result, bytes):  # Encoded already.
                    self._frame(b'{"jsonrpc":"2.0","id":%s,"result":%s}' % (self.encode(number), result))
                elif number is not None:
                    self.send(id=number, result=result)
            elif method in self.fm.builtin_features:
                self.handle_message(self._typed(message))
                self._is_initialized, self.is_shut_down = True, method == types.SHUTDOWN
            else:
                problem = types.ErrorCodes.MethodNotFound, f"unknown method {method}"
        except BadParams as error:
            log.warning("%s: %s", method, error)
            problem = types.ErrorCodes.InvalidParams, f"{method}: {error}"
        except UserError as error:
            problem = types.LSPErrorCodes.RequestFailed, str(error)
        except Exception as error:
            log.exception("%s failed", method)
            problem = types.ErrorCodes.InternalError, repr(error)
        if problem and number is not None and not is_response:
            self._refuse(number, *problem)

    def _typed(self, message: dict[str, Any]) -> Any:
        if message["method"] == types.SHUTDOWN:
            message.pop("params", None)
        elif message["method"] == types.INITIALIZED:
            message["params"] = {}
        kind = self.get_message_type(message["method"])
        assert kind is not None
        if ("id" in kind.__annotations__) != ("id" in message):
            raise BadParams("a request needs an id, and a notification takes none")
        return self.read(message, kind)

    def read(self, value: object, kind: Any) -> Any:
        """A plain value as one of lsprotocol's types. Raises BadParams."""
        try:
            return self._converter.structure(value, kind)
        except Exception as error:
            from cattrs import transform_error

            raise BadParams("; ".join(transform_error(error))) from None

    def _start(self, number: int | str, work: Work) -> None:
        cancel = Cancel()

        def answer() -> None:
            try:
                self.send(id=number, result=work(cancel))
            except Cancelled:
                self._refuse(number, types.LSPErrorCodes.RequestCancelled, "cancelled")
            except (UserError, OSError) as error:
                self._refuse(number, types.LSPErrorCodes.RequestFailed, str(error))
            except Exception as error:
                log.exception("a request failed")
                self._refuse(number, types.ErrorCodes.InternalError, f"warplens failed: {error!r}")
            finally:
                self._running.pop(number, None)

        thread = threading.Thread(target=answer, daemon=True)
        self._running[number] = cancel, thread
        thread.start()

    def _refuse(self, number: int | str | None, code: int, message: str) -> None:
        self.send(id=number, error={"code": int(code), "message": message})


def _bodies(source: BinaryIO) -> Iterator[bytes]:
    length = None
    while line := source.readline(1 << 16):
        if found := _LENGTH.search(line):
            length = int(found[1])
        elif length is not None and not line.strip():
            if length <= MAX_MESSAGE_BYTES:
                yield source.read(length)
            else:
                yield b""
                while length and (skipped := source.read(min(length, 1 << 20))):
                    length -= len(skipped)
            length = None
