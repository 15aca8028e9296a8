from pathlib import Path

import pytest

from warplens.code.targets import Target
from warplens.source.budgets import parse_budget
from warplens.source.document import read_document
from warplens.source.selectors import parse_selector


def read(comment):
    return read_document(Path("/a.cu"), f"{comment}\n__global__ void k() {{}}\n")


@pytest.mark.parametrize(
    "comment",
    [
        "// Check the bounds: the caller pads.",
        "// CHECK_CUDA(cudaMalloc(&p, n));",
        "// CHECK(cudaFree(p));",
        "// CHECK_CUDA: wraps each call",
        "// CHECK THE BOUNDS",
        "// CHECK if this is right",
        "// CHECK and add later",
        "// CHECK-POINT the state here",
        "// CHECKSUM: crc32",
        "// NOTE: CHECK: add",
        "// MARCH: rewritten",
        "// FLAG: set when done",
        "// KERNEL: adds two vectors",
        "// KERNELS",
        "// // CHECK: retired",
        'const char* s = "// CHECK: add";',
        'auto s = R"(\n// CHECK: add\n)";',
    ],
)
def test_prose(comment):
    document = read(comment)
    assert (document.directives, document.warnings) == ((), ())


@pytest.mark.parametrize(
    ("comment", "fixed"),
    [
        ("// CHEK: add", "// CHECK: add"),
        ("// CHCEK-NOT: add", "// CHECK-NOT: add"),
        ("// CHECK_NOT: add", "// CHECK-NOT: add"),
        ("// CHECKNOT: add", "// CHECK-NOT: add"),
        ("// CHECK NOT: add", "// CHECK-NOT: add"),
        ("// CHECK-not: add", "// CHECK-NOT: add"),
        ("// CHECK-NOT add", "// CHECK-NOT: add"),
        ("// CHECK add.f32", "// CHECK: add.f32"),
        ("// CHECK; add.f32", "// CHECK: add.f32"),
        ("// CHECK cp.async.bulk.shared::cluster", "// CHECK: cp.async.bulk.shared::cluster"),
        ("// CHECK : add", "// CHECK: add"),
        ("// CHECK-COUNT: add", "// CHECK-COUNT-1: add"),
        ("// CHECK-COUNT2: add", "// CHECK-COUNT-2: add"),
        ("// CHECK_COUNT_2: add", "// CHECK-COUNT-2: add"),
        ("// CHECK-CUONT-3+: add", "// CHECK-COUNT-3+: add"),
        ("// CHECK-SAS: LDG", "// CHECK-SASS: LDG"),
        ("// CHECK[sm_80: add", "// CHECK[sm_80]: add"),
        ("// CHECK[sm_80] add", "// CHECK[sm_80]: add"),
        ("// CHECK [sm_80]: add", "// CHECK[sm_80]: add"),
        ("// CHECK(sm_80): add", "// CHECK[sm_80]: add"),
        ("// ARCH sm_90", "// ARCH: sm_90"),
        ("// ARCHS: sm_90", "// ARCH: sm_90"),
        ("// FLAG: -DN=1", "// FLAGS: -DN=1"),
        ("// INSTANCES: <int>", "// INSTANCE: <int>"),
        ("// TUNE-SIZES: n = 1", "// TUNE-SIZE: n = 1"),
    ],
)
def test_a_mistake_and_its_fix(comment, fixed):
    (directive,) = read(comment).directives
    fix = directive.mistake.fix
    assert comment[: fix.span.column - 1] + fix.text + comment[fix.span.end - 1 :] == fixed


@pytest.mark.parametrize(
    "comment",
    [
        "// CHECK-COUNT-x: a",
        "// CHECK-COUNT--1: a",
        f"// CHECK-COUNT-{'9' * 30}: a",
        "// CHECK[]: a",
        "// ARCH[sm_80]: sm_80",
        f"// CHECK: {'a' * 5000}",
        "// CHECK-NOT",
        "// CHECK-ABSENT: div",
    ],
)
def test_other_mistakes(comment):
    (directive,) = read(comment).directives
    assert directive.mistake


def test_a_check_that_a_backslash_drew_into_another_comment_still_counts():
    (directive,) = read("// C:\\path\\\n// CHECK: add").directives
    assert (directive.line, directive.mistake) == (2, None)


@pytest.mark.parametrize(
    "comment", ["// check: add", "// Check-Not: add", "// arch: sm_90", "/*\n * CHECK: add\n */", "//! CHECK: add"]
)
def test_lookalikes_above_a_kernel_get_a_warning(comment):
    document = read(comment)
    assert (len(document.directives), len(document.warnings)) == (0, 1)


@pytest.mark.parametrize(
    ("selector", "fitting"),
    [
        ("sm_90", "90 90a"),
        ("sm_90a", "90a"),
        ("sm_90+", "90 90a 100f"),
        ("sm_75-sm_89", "75 80"),
        ("sm_80, sm_100+", "80 100f"),
    ],
)
def test_selectors(selector, fitting):
    targets = [Target(75), Target(80), Target(90), Target(90, "a"), Target(100, "f")]
    assert [str(each)[3:] for each in targets if parse_selector(selector).fits_target(each)] == fitting.split()


def test_a_selector_keeps_an_instance_whole():
    assert parse_selector("sm_90+, <pair<int, int>, (1 > 2)>, <int>").instances == (
        "<pair<int, int>, (1 > 2)>",
        "<int>",
    )


def test_budget():
    smem, occupancy = parse_budget("smem<=1.5K, occupancy(256, 16K) >= 37.5%")
    assert (smem.bound, occupancy.threads, occupancy.dynamic_bytes, occupancy.bound) == (1536, 256, 16384, 37.5)


@pytest.mark.parametrize(
    "text",
    [
        "regs",
        "regs = 3",
        "regs <= 1K",
        "regs <= 3 spills == 0",
        "regs < 3,",
        "smem < 4M",
        "occupancy(0) > 1%",
        "occupancy(32) > 0.5",
        "occupancy(32) > 101%",
        "regs(3) < 2",
    ],
)
def test_malformed_budget(text):
    with pytest.raises(ValueError, match=r"write|use one|threads"):
        parse_budget(text)
