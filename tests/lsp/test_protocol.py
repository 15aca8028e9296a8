"""Malformed messages, encodings, and the end of the server."""

import os
import random
import signal
import subprocess

import psutil
import pytest
from lsprotocol import types

from tests.lsp.client import CAPABILITIES, Refusal
from tests.lsp.samples import ADD, FAILING, GATED, brief, document, hovered, is_gone, stretch, until
from warplens.lsp.positions import Columns

ENCODINGS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def units(text, encoding):
    codec, size = ENCODINGS[encoding]
    return len(text.encode(codec)) // size


def refusal(client, method, params):
    with pytest.raises(Refusal) as raised:
        client.request(method, params)
    return raised.value.code


def test_each_malformed_request_gets_an_error_and_the_server_goes_on(start, tmp_path):
    client = start(start=False)
    assert refusal(client, "textDocument/hover", {}) == -32002
    client.request("initialize", {"capabilities": {}})
    for body, code in [(b"{not json", -32700), (b"[" * 100_000, -32700), (b"[]", -32600), (b'{"id": 0}', -32600)]:
        since = len(client.messages)
        client.send_bytes(body)
        assert client.wait(lambda each: "error" in each.body, since).body["error"]["code"] == code
    uri = (tmp_path / "a.cu").as_uri()
    for method in ("hover", "completion", "codeLens", "inlayHint", "codeAction", "documentSymbol"):
        for params in (None, [], {}, {"textDocument": 1}):
            assert refusal(client, f"textDocument/{method}", params) == -32602, (method, params)
    assert refusal(client, "textDocument/hover", document(uri) | {"position": {"line": -1, "character": 0}}) == -32602
    assert refusal(client, "textDocument/rename", {}) == -32601
    assert refusal(client, "warplens/code", {"uri": 1}) == -32602
    for params in ({"command": "nothing"}, {"command": "warplens.check", "arguments": ["a.cu"]}, {}):
        assert refusal(client, "workspace/executeCommand", params) == -32602
    for method in ("textDocument/didOpen", "textDocument/didSave", "$/cancelRequest", "unknown"):
        client.notify(method, {})
    client.notify("textDocument/didSave", document(uri))
    assert client.at("hover", uri, 0) is client.request("warplens/code", {"uri": uri}) is None
    assert brief(client.settled(client.open(tmp_path / "a.cu", FAILING))) == [(0, "check-failed")]
    assert client.at("hover", uri, 99, 99) is None
    assert client.request("textDocument/documentSymbol", document(uri))[0]["location"]["uri"] == uri
    assert client.said("window/workDoneProgress/create") == []

    assert client.request("shutdown") is None
    assert refusal(client, "textDocument/codeLens", document(uri)) == -32600
    client.notify("exit")
    assert client.process.wait(20) == 0


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_positions_with_a_bom_tabs_form_feeds_crlf_and_astral_characters(start, tmp_path, encoding):
    client = start(capabilities=CAPABILITIES | {"general": {"positionEncodings": [encoding]}})
    assert client.capabilities["positionEncoding"] == encoding
    lead = "\ufeff/* é😀\f\u2028 */\t// "
    text = (lead + FAILING[3:]).replace("\n", "\r\n")
    uri, start_at = client.open(tmp_path / "a b,é.cu", text), units(lead, encoding)
    (failure,) = client.settled(uri)
    assert failure["range"] == stretch(0, start_at, start_at + 14)
    asked = document(uri) | {"range": failure["range"], "context": {"diagnostics": [failure]}}
    (edit,) = client.request("textDocument/codeAction", asked)[0]["edit"]["changes"][uri]
    assert edit == {"range": stretch(0, start_at + 7, start_at + 14), "newText": "add.f32"}
    client.change(uri, text.replace("sub.f32", "add.f32"), [{"range": edit["range"], "text": edit["newText"]}])
    assert client.settled(uri) == []
    assert "add.f32" in hovered(client, uri, 2)


def test_bytes_that_are_not_utf_8_never_reach_the_editor(client, tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.cu")).write_text(ADD)
    assert client.command("check")["results"][0]["path"] == "caf?.cu"


def test_half_a_surrogate_pair_is_one_character(client, tmp_path):
    uri = client.open((tmp_path / "a.cu").as_uri(), "/* \ud83d */ " + FAILING)
    assert [each["range"] for each in client.settled(uri)] == [stretch(0, 11, 25)]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_random_incremental_edits_give_the_editors_text(encoding):
    chance, pieces = random.Random(3), ["a", "é", "😀", "\f", "\v", "\x85", "\u2028", "\t", "\n", "\r\n"]
    written, text = [], ""

    def position(index):
        *above, line = "".join(written[:index]).split("\n")
        return types.Position(len(above), units(line, encoding))

    for _ in range(500):
        start = chance.randint(0, len(written))
        end, new = min(len(written), start + chance.randrange(4)), chance.choices(pieces, k=chance.randrange(5))
        change = types.TextDocumentContentChangePartial(types.Range(position(start), position(end)), "".join(new))
        written[start:end] = new
        text = Columns(encoding).edited(text, change)
        assert text == "".join(written)


@pytest.mark.parametrize("how", ["the input closes", "the editor dies", "SIGTERM", "SIGKILL"])
def test_the_server_and_its_compilers_end_with_the_editor(start, gated, tmp_path, how):
    (scratch := tmp_path / "tmp").mkdir()
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as editor:
        client = start(settings=gated.settings, processId=editor.pid, env={"TMPDIR": str(scratch)})
        client.open(tmp_path / "a.cu", ADD + GATED)
        until(gated.compilers)
        family = [client.process.pid, *(each.pid for each in psutil.Process(client.process.pid).children(True))]
        if how == "the editor dies":
            editor.kill()
        elif how == "the input closes":
            client.process.stdin.close()
        else:
            client.process.send_signal(getattr(signal, how))
        until(lambda: all(map(is_gone, family)))
    assert list(scratch.iterdir()) == []
