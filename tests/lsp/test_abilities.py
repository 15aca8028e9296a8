"""Editors that can do less than ours, or speak a later LSP."""

import enum
import typing

import attrs
import pytest
from lsprotocol import converters, types

from tests.lsp.samples import ADD, FAILING, brief, document
from warplens.ide.markdown import code, fenced, table
from warplens.lsp.plain_text import markup


def with_unknown_values(kind):
    """A value of this type with every field filled in, and with one that no LSP has in each enum."""
    arguments = typing.get_args(kind)
    if typing.get_origin(kind) is typing.Union:
        return with_unknown_values(max(arguments, key=lambda each: (each is not type(None), attrs.has(each))))
    if typing.get_origin(kind) is typing.Literal:
        return arguments[0]
    if arguments:
        return [with_unknown_values(arguments[0])]
    if attrs.has(kind):
        return {camel(field.name): with_unknown_values(field.type) for field in attrs.fields(kind)}
    if isinstance(kind, type) and issubclass(kind, enum.Enum):
        return 999 if issubclass(kind, int) else "later"
    return {bool: False, int: 1, str: "later"}.get(kind)


def camel(name):
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))


def test_unknown_values_of_enums_are_let_through(start, tmp_path):
    converters.get_converter()  # It resolves the fields' types.
    offered = with_unknown_values(types.ClientCapabilities)
    assert offered["textDocument"]["completion"]["completionItemKind"] == {"valueSet": [999]}
    client = start(capabilities=offered, trace="later")
    assert client.capabilities["positionEncoding"] == "utf-16"
    (failure,) = client.settled(uri := client.open(tmp_path / "a.cu", FAILING))
    failure |= {"severity": 999, "tags": [999]}
    asked = document(uri) | {"range": failure["range"], "context": {"diagnostics": [failure], "triggerKind": 999}}
    assert client.request("textDocument/codeAction", asked)[0]["diagnostics"] == [failure]
    asked = document(uri) | {"position": {"line": 0, "character": 10}, "context": {"triggerKind": 999}}
    assert client.request("textDocument/completion", asked)


@pytest.mark.parametrize("formats", [["plaintext"], ["later", "markdown", "plaintext"]])
def test_an_editor_gets_the_markup_that_it_prefers(start, tmp_path, formats):
    text = {"hover": {"contentFormat": formats}, "completion": {"completionItem": {"documentationFormat": formats}}}
    client = start(capabilities={"textDocument": text})
    client.settled(uri := client.open(tmp_path / "a.cu", ADD))
    shown = [client.at("hover", uri, *place)["contents"] for place in ((0, 4), (1, 17), (2, 6))]
    shown += [each["documentation"] for each in client.at("completion", uri, 0, 10) if "documentation" in each]
    kind = "markdown" if "markdown" in formats else "plaintext"
    assert len(shown) > 3 and {each["kind"] for each in shown} == {kind}
    together = "".join(each["value"] for each in shown)
    assert "add.f32" in together
    assert {mark in together for mark in ("`", "**", "| :--")} == {kind == "markdown"}


def test_code_stays_as_it_is_in_plain_text():
    odd = "*a* `b` <c> &amp; \\| __d__"
    cells = table(["**name**", "n"], [[code("a|b *c*"), "1"]])
    markdown = "\n\n".join([f"**x** {code(odd)}", fenced([odd, "```"], "ptx"), cells])
    assert markup(markdown, True).value == f"x {odd}\n\n{odd}\n```\n\nname     n\na|b *c*  1"


def test_diagnostics_that_cross_an_edit_are_sent_again(start, tmp_path):
    client = start(capabilities={"textDocument": {"publishDiagnostics": {"versionSupport": True}}})
    client.published(uri := client.open(tmp_path / "a.cu", FAILING))
    client.change(uri, "int unsaved;\n" + FAILING)
    said = client.published(uri).params
    assert (said["version"], brief(said["diagnostics"])) == (2, [(1, "check-failed")])
