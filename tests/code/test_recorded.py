"""The parsers, on what each version of the toolchain really printed (see fixtures/recorded/record.sh)."""

import pytest

from tests.support import FIXTURES
from warplens.code.names import name_of
from warplens.code.ptx import read_ptx
from warplens.code.resources import read_resources
from warplens.code.sass import read_sass
from warplens.toolchain.messages import read_messages, read_ptxas_messages

SYMBOL = "_Z6sampleIfEvPT_"


@pytest.fixture(params=["12.9", "13.0", "13.5"])
def recorded(request):
    return lambda name: (FIXTURES / "recorded" / request.param / name).read_text()


def lines_of(function, opcode):
    first = next(each for each in function.instructions if each.opcode.startswith(opcode))
    return [origin.line for origin in function.origins[first.line]]


def test_ptx(recorded):
    module = read_ptx(recorded("sample.ptx"), "/src")
    (entry,) = module.entries
    assert (str(entry.name), entry.defined_at) == ("sample<float>", ("/src/sample.cu", 4))
    assert (lines_of(entry, "add.f32"), lines_of(entry, "bar"), lines_of(entry, "mov.f32")) == ([1, 6], [7], [8])
    assert [str(each.name) for each in module.callees(entry)] == ["ratio"]
    assert ".loc" not in entry.text
    assert [entry.columns[each.line] for each in entry.instructions if each.opcode == "add.f32"] == [(38, 5)]
    assert (entry.lines[-1], entry.instructions[-1].text) == ("}", "ret;")


def test_sass(recorded):
    function = read_sass(recorded("sample.sass"), read_ptx(recorded("sample.ptx"), "/src")).functions[SYMBOL]
    assert (lines_of(function, "FADD"), lines_of(function, "BAR")) == ([1, 6], [7])
    assert len(function.instructions) == len(function.lines)
    assert "/*" not in function.text


def test_resources(recorded):
    used = read_resources(recorded("ptxas.log"), relocatable=False)[SYMBOL]
    assert (used.spills, used.stack, used.smem, used.barriers) == (0, 0, 256, 1)
    assert f"Used {used.regs} registers" in recorded("ptxas.log")


def test_messages(recorded):
    by_line = sorted(read_messages(recorded("broken.log"), "/src", failed=True), key=lambda each: each.line)
    found = [(each.line, each.severity, each.echo[each.caret :][:7]) for each in by_line]
    assert found == [(1, "warning", ""), (2, "error", "x.y; }"), (4, "warning", "unused;"), (5, "error", "missing")]
    assert [(note.path, note.line) for note in by_line[1].notes] == [("/src/broken.cu", 5)]


def test_ptxas_messages(recorded):
    (message,) = read_ptxas_messages(recorded("rejected.log"), failed=True)
    assert (message.severity, message.line > 0, "frobnicate" in message.text) == ("error", True, True)


def test_a_failure_that_says_nothing_is_still_an_error():
    (message,) = read_messages("Segmentation fault\n", "/src", failed=True)
    assert (message.severity, message.text) == ("error", "the compiler failed: Segmentation fault")


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("_ZN36_GLOBAL__N__b51ce050_4_a_cu_a71a44681kIfEEvPT_", "k<float>"),
        ("__nv_static_25__cc9b301d_5_sp_cu__Z1fPfi__Z6unusedPf", "unused"),
        ("_ZN2ns4copyI6float4Li4EEEvPFvT_E", "ns::copy<float4, 4>"),
        ("_Z_not_mangled", "_Z_not_mangled"),
    ],
)
def test_names(symbol, name):
    assert str(name_of(symbol)) == name
