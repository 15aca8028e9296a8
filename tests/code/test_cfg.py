"""Instructions, blocks and loops: on what three toolchains printed, and on generated graphs."""

import random

import pytest

from tests.support import FIXTURES
from warplens.code.instructions import read_storage
from warplens.code.ptx import read_ptx
from warplens.code.sass import read_sass


def function_of(body, parameters=""):
    return read_ptx(f".entry k({parameters})\n{{\n{body}\n}}\n", "/src").entries[0]


@pytest.mark.parametrize("kind", ["ptx", "sass"])
@pytest.mark.parametrize("version", ["12.9", "13.0", "13.5"])
def test_recorded_loops(version, kind):
    folder = FIXTURES / "recorded" / version
    module = read_ptx((folder / "loops.ptx").read_text(), "/src")
    if kind == "sass":
        module = read_sass((folder / "loops.sass").read_text(), module)

    def summary(loop):
        stores = sum(each.op in ("st", "STG") for each in loop.instructions)
        return loop.latches[0].instructions[-1].origins[-1].line, len(list(loop.enclosing)), stores

    assert {name: [summary(loop) for loop in each.loops] for name, each in module.functions.items()} == {
        "nested": [(3, 1, 1), (5, 2, 1)],
        "by_four": [(11, 1, 4), (11, 1, 1)],
        "gone": [],
        "waits": [(18, 1, 0), (19, 1, 0)],
        "shuffles": [],
    }
    assert module.functions["gone"].graph.blocks[-1].instructions[-1].op in ("ret", "EXIT")


def test_the_parts_of_an_instruction():
    function = function_of("@!%p1 ld.shared::cta\n  .v2.f32 {%f1, %f2}, [%r1+8]; // why\n{ call.uni (r), f,\n(a, b); }")
    load, call = function.instructions
    assert (load.guard, load.opcode, load.op) == (("%p1", True), "ld.shared::cta.v2.f32", "ld")
    assert (load.opcode.space, load.opcode.types, load.operands) == ("shared", ("f32",), ("{%f1, %f2}", "[%r1+8]"))
    assert (call.callee, call.operands, len(call.scope)) == ("f", ("(r)", "f", "(a, b)"), 1)


def test_plain_text_reads_no_instruction():
    function = function_of("ret;")
    assert "ret" in function.text
    assert not {"statements", "instructions", "graph"} & vars(function).keys()


def test_storage():
    parameters = "\n.param .u64 .ptr .align 1 k_0,\n.param .align 16 .b8 k_1[24],\n.param .f32 k_2\n"
    assert [(each.name, each.size, each.alignment) for each in function_of("", parameters).parameters] == [
        ("k_0", 8, 8),
        ("k_1", 24, 16),
        ("k_2", 4, 4),
    ]
    assert read_storage(".extern .shared .align 16 .b8 part[];").length == 0


def test_a_table_of_branch_targets():
    function = function_of("A: mov.b32 %r, 0; T: .branchtargets A, B; brx.idx %r, T; B: ret;")
    assert [len(loop.instructions) for loop in function.loops] == [2]


@pytest.mark.parametrize("seed", range(200))
def test_a_block_lies_in_a_loop_exactly_if_it_can_reach_itself(seed):
    chance = random.Random(seed)
    count = chance.randint(1, 12)
    ends = ["@p bra L{};", "@p bra L{};", "bra L{};", "add.s32 r, r, {};", "@p ret;"]
    body = "".join(f"L{n}: {chance.choice(ends).format(chance.randrange(count))}\n" for n in range(count))
    graph = function_of(body + "ret;").graph

    def reached(starts, within):
        seen = [each for each in starts if each in within]
        for block in seen:
            seen += [each for each in block.successors if each in within and each not in seen]
        return set(seen)

    for block in reached(graph.blocks[:1], graph.blocks):
        assert (block.loop is not None) == (block in reached(block.successors, graph.blocks))
    for loop in graph.loops:
        assert all(reached(block.successors, loop.blocks) == set(loop.blocks) for block in loop.blocks)
