"""pygls's protocol, mended: every request gets a response, any thread may send, and a cancel reaches the work."""

import json
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from enum import Enum, EnumType
from functools import partial
from typing import Any, BinaryIO

from lsprotocol import types
from pygls.protocol import JsonRPCRequestMessage, LanguageServerProtocol

from warplens.encoding import to_text
from warplens.lazy import lazy_pattern
from warplens.model import UserError
from warplens.process import Cancel, Cancelled

MAX_MESSAGE_BYTES = 128 << 20
_LENGTH = lazy_pattern(rb"(?i)content-length: *([0-9]{1,15})\s*\Z")
_FIELDS = ("id", "method", "params", "result", "error")
log = logging.getLogger("warplens")

Work = Callable[[Cancel], object]
"""The slow part of a request, which runs on a thread of its own and returns the result."""


class BadParams(Exception):
    """A request's parameters are not what its method takes."""


class Wire(LanguageServerProtocol):
    """A handler runs in the order of messages. It returns its result, that as encoded JSON, or Work that gives it."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # The session keeps the texts, since pygls's workspace corrupts one that holds a form feed.
        for method in (types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_CLOSE):
            del self.fm.builtin_features[method]
        del self.fm.builtin_features[types.WINDOW_WORK_DONE_PROGRESS_CANCEL]
        # pygls gives a command its arguments, but not its progress token.
        self.fm.builtin_features[types.WORKSPACE_EXECUTE_COMMAND] = self._execute_command
        # A later LSP may add values to an enum, and a reader must let them through.
        for kind in types.ALL_TYPES_MAP.values():
            if isinstance(kind, EnumType):
                self._converter.register_structure_hook(kind, _member)
                self._converter.register_unstructure_hook(kind, lambda each: getattr(each, "value", each))
        self._running: dict[int | str, tuple[Cancel, threading.Thread]] = {}
        self._writing = threading.Lock()

    def serve(self, source: BinaryIO, output: BinaryIO) -> bool:
        """Until `exit`, or the end of the input. Returns whether it was shut down first."""
        self._output = output
        for body in _bodies(source):
            try:
                message = json.loads(to_text(body), strict=False)
            except (ValueError, RecursionError):
                self._refuse(None, types.ErrorCodes.ParseError, "the message is not JSON, or is too large")
                continue
            if not isinstance(message, dict) or not isinstance(message.get("id"), int | str | None):
                self._refuse(None, types.ErrorCodes.InvalidRequest, "the message is not a JSON-RPC object")
            elif message.get("method") == types.EXIT:
                break
            else:
                self._receive(message)
        return self._shutdown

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
        return text.encode(errors="replace")  # Some editors drop a message with bytes that aren't UTF-8.

    def _send_data(self, data: Any) -> None:
        fields = {key: getattr(data, key) for key in _FIELDS if hasattr(data, key)}
        parts = (
            b',"%s":%s' % (key.encode(), value if isinstance(value, bytes) else self.encode(value))
            for key, value in fields.items()
            if value is not None or key != "params"
        )
        body = b'{"jsonrpc":"2.0"%s}' % b"".join(parts)
        # If the editor has gone, the end of the input is about to say so.
        with self._writing, suppress(OSError):
            self._output.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            self._output.flush()

    def _receive(self, message: dict[str, Any]) -> None:
        """pygls drops a request that it can't read, and keeps no order of initialize and shutdown."""
        method, number, refusal = message.get("method"), message.get("id"), None
        if method is None and number is not None and ("result" in message or "error" in message):
            self._handle_response(number, None, types.ResponseError(0, "") if "error" in message else None)
            return
        if not isinstance(method, str) or message.get("jsonrpc") != "2.0":
            return self._refuse(number, types.ErrorCodes.InvalidRequest, 'it needs a method, and "jsonrpc": "2.0"')
        if self._shutdown or (self._workspace and method == types.INITIALIZE):
            refusal = types.ErrorCodes.InvalidRequest, "the server is shut down, or was initialized already"
        elif not self._workspace and method != types.INITIALIZE:
            refusal = types.ErrorCodes.ServerNotInitialized, "send initialize first"
        elif method not in (*self.fm.features, *self.fm.builtin_features, types.CANCEL_REQUEST):
            refusal = types.ErrorCodes.MethodNotFound, f"unknown method {method}"
        else:
            try:
                self.handle_message(self._typed(message))
            except BadParams as error:
                log.warning("%s: %s", method, error)
                refusal = types.ErrorCodes.InvalidParams, f"{method}: {error}"
        if refusal and number is not None:
            self._refuse(number, *refusal)

    def _typed(self, message: dict[str, Any]) -> Any:
        if message["method"] == types.SHUTDOWN:
            message.pop("params", None)
        elif message["method"] == types.INITIALIZED:
            message["params"] = {}
        kind = self.get_message_type(message["method"]) or JsonRPCRequestMessage
        if ("id" in kind.__annotations__) != ("id" in message):
            raise BadParams("a request needs an id, and a notification takes none")
        if kind is JsonRPCRequestMessage:
            return kind(message["id"], message["method"], "2.0", message.get("params"))
        try:
            return self._converter.structure(message, kind)
        except Exception as error:
            from cattrs import transform_error

            raise BadParams("; ".join(transform_error(error))) from None

    def _execute_command(self, params: types.ExecuteCommandParams) -> object:
        if params.command not in self.fm.commands:
            raise BadParams(f"unknown command {params.command}; the commands are {', '.join(self.fm.commands)}")
        return self.fm.commands[params.command](params)

    def _handle_cancel_notification(self, msg_id: int | str) -> None:
        """pygls cancels only what has not begun."""
        if running := self._running.get(msg_id):
            running[0].cancel()

    def _check_handler_result(self, future: Future[Any]) -> None:
        if error := future.exception():
            log.error("a notification failed", exc_info=error)

    def _send_handler_result(self, future: Future[Any], *, msg_id: int | str) -> None:
        self._request_futures.pop(msg_id, None)
        if future.exception() or not callable(future.result()):
            return self._answer(msg_id, future.result)
        cancel = Cancel()
        thread = threading.Thread(target=self._answer, args=(msg_id, partial(future.result(), cancel)), daemon=True)
        self._running[msg_id] = cancel, thread
        thread.start()

    def _answer(self, number: int | str, result: Callable[[], object]) -> None:
        try:
            self._send_response(number, result())
        except Cancelled:
            self._refuse(number, types.LSPErrorCodes.RequestCancelled, "cancelled")
        except BadParams as error:
            self._refuse(number, types.ErrorCodes.InvalidParams, str(error))
        except (UserError, OSError) as error:
            self._refuse(number, types.LSPErrorCodes.RequestFailed, str(error))
        except Exception as error:
            log.exception("a request failed")
            self._refuse(number, types.ErrorCodes.InternalError, f"warplens failed: {error!r}")
        finally:
            self._running.pop(number, None)

    def _refuse(self, number: int | str | None, code: int, message: str) -> None:
        self._send_data(types.ResponseErrorMessage(number, types.ResponseError(int(code), message)))


def _member(value: object, kind: type[Enum]) -> object:
    try:
        return kind(value)
    except ValueError:
        return value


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
