"""The pure rules: formats, the device's limits, the target, and who wins."""

import math
import random
from pathlib import Path

import pytest

from warplens.code.ptx import read_ptx
from warplens.code.resources import Resources
from warplens.devices import NAMED
from warplens.source.document import read_document
from warplens.source.tuning.space import Config
from warplens.tune.formats import arithmetic_formats, too_narrow
from warplens.tune.limits import Bounds, Shape, beyond_device, beyond_kernel
from warplens.tune.planning import target_for
from warplens.tune.results import Candidate, Standing
from warplens.tune.selection import NoWinner, contenders, fails_verification, select

MODES = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "exact")


@pytest.mark.parametrize(
    ("ptx", "refused_in"),
    [
        ("add.s32 %r1, %r2, 1; mad.lo.s32 %r1, %r2, %r3, %r4; mul.wide.u32 %rd1, %r1, 4;", ""),
        ("ld.global.f16 %h; cvt.f32.f16 %f, %h; cvt.rna.tf32.f32 %r, %f; st.global.f32 [%rd], %f;", ""),
        ("wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {%r}; atom.global.max.f16 %h; // add.f16", ""),
        ("fma.rn.f64 %fd1, %fd2, %fd3, %fd4;", "exact"),
        ("@%p1 mul.ftz.f32 %f1, %f2, %f3;", "fp64 exact"),
        ("tanh.approx.f16 %h, %h;", "fp64 fp32 tf32 bf16 exact"),
        ("ex2.approx.ftz.bf16x2 %r, %r;", "fp64 fp32 tf32 fp16 exact"),
        ("sqrt.rn.f32 %f, %f;", "fp64 exact"),
        ("fma.rn.f32x2 %rd1, %rd2, %rd3, %rd4;", "fp64 exact"),
        ("{sub.f16x2 %r1,%r2,%r3;\n}", "fp64 fp32 tf32 bf16 exact"),
        ("red.global.add.noftz.bf16x2 [%rd], %r;", "fp64 fp32 tf32 fp16 exact"),
        ("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.noftz.f16 [%rd];", "fp64 fp32 tf32 bf16 exact"),
        ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%f};", "fp64 fp32 exact"),
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.bf16.bf16.f32 {%f};", "fp64 fp32 tf32 fp16 exact"),
        ("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 {%f};", "fp64 fp32 tf32 bf16 exact"),
        ("wgmma.mma_async.sync.aligned.m64n8k32.f32.e4m3.e5m2 {%f};", "fp64 fp32 tf32 fp16 bf16 exact"),
        ("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%r};", "fp64 fp32 tf32 fp16 bf16 fp8"),
        ("tcgen05.mma.cta_group::1.kind::tf32 [%r];", "fp64 fp32 exact"),
        ("tcgen05.mma.cta_group::1.kind::f16 [%r];", "fp64 fp32 tf32 fp16 bf16 exact"),
    ],
)
def test_the_format_rule(ptx, refused_in):
    functions = read_ptx(f".entry k()\n{{\n{ptx}\n}}\n", "/src").entries
    assert [mode for mode in MODES if too_narrow(arithmetic_formats(functions), mode)] == refused_in.split()


@pytest.mark.parametrize(
    ("shape", "bounds", "regs", "problem"),
    [
        (Shape((1,), (1024,), 64 << 10), Bounds(), 64, None),
        (Shape((1,), (33, 32)), Bounds(), 8, "1056 threads"),
        (Shape((1,), (1, 1, 128)), Bounds(), 8, "block.z of 128"),
        (Shape((1, 65536), (1,)), Bounds(), 8, "grid.y of 65536"),
        (Shape((1,), (32,), (64 << 10) + 1), Bounds(), 8, "shared memory"),
        (Shape((1,), (1024,)), Bounds(), 65, "registers"),
        (Shape((1,), (16, 16)), Bounds(most_threads=(128, 1, 1)), 8, "launch bound of 128"),
        (Shape((1,), (64,)), Bounds(exact_threads=(32, 2, 1)), 8, "requires a block"),
        (Shape((3,), (64,)), Bounds(cluster=(2, 1, 1)), 8, "cluster"),
        (Shape((4,), (64,), cluster=(2,)), Bounds(), 8, "needs compute capability 9.0"),
        (Shape((41,), (1024,)), Bounds(syncs_grid=True), 8, "holds only 40 of them at once"),
        (Shape((40,), (1024,)), Bounds(syncs_grid=True), 8, None),
    ],
)
def test_the_limits_of_a_t4(shape, bounds, regs, problem):
    found = beyond_device(shape, NAMED["t4"]) or beyond_kernel(shape, bounds, Resources(regs, 0, 0, 0), NAMED["t4"])
    assert problem in found if problem else found is None


@pytest.mark.parametrize(
    ("arch", "device", "target"),
    [
        ("", "h100", "sm_90a"),
        ("", "rtx4090", "sm_89"),
        ("sm_80 sm_90", "h100", "sm_90"),
        ("sm_90a sm_90", "h100", "sm_90a"),
        ("sm_80 sm_86 sm_90", "rtx4090", "sm_86"),
        ("sm_80", "h100", "sm_90a"),
    ],
)
def test_the_target_is_the_best_arch_that_the_device_runs(arch, device, target):
    document = read_document(Path("/k.cu"), f"// ARCH: {arch}\n" * bool(arch))
    assert str(target_for(document, NAMED[device])) == target


def timed(name, *times, status=Standing.APPROVED, is_library=False):
    return Candidate(name, Config(), status, "wrong" * (status is Standing.REJECTED), times, is_library=is_library)


def test_only_the_approved_compete_and_by_their_median():
    field = [
        timed("wrong", 0.1, status=Standing.REJECTED),
        timed("untried", 0.1, status=Standing.PLANNED),
        timed("lucky", 0.2, 3, 3),
        timed("steady", 2, 2, 90),
    ]
    assert select(field).id == "steady"


def test_a_library_competes_only_if_asked_and_approved():
    field = [
        timed("ours", 2),
        timed("lib", 1, is_library=True),
        timed("bad", 0.5, status=Standing.REJECTED, is_library=True),
    ]
    assert (select(field).id, select(field, include_library=True).id) == ("ours", "lib")


def test_ties_break_alike_in_any_order():
    field, chance = [timed("c", 1), timed("b", 1), timed("a", 1, is_library=True), timed("d", 1)], random.Random(3)
    assert {select(chance.sample(field, 4), include_library=True).id for _ in range(50)} == {"b"}


@pytest.mark.parametrize(
    ("field", "problem"),
    [
        *(([timed("good", 1), timed("odd", 2, 2, bad)], "odd was timed at") for bad in (0, -1, math.nan, math.inf)),
        ([timed("good", 1), timed("odd")], "odd has no time"),
        ([timed("twin", 1), timed("twin", 2, status=Standing.REJECTED)], "twin is listed 2 times"),
        ([timed("default", 1, status=Standing.REJECTED)], "no candidate is approved: wrong"),
        ([timed("lib", 1, is_library=True)], "no candidate is approved"),
        ([], "no candidate is approved"),
    ],
)
def test_there_is_no_winner_by_default(field, problem):
    with pytest.raises(NoWinner, match=problem):
        select(field)


def test_the_close_ones_and_the_stored_one_are_timed_again():
    field = [timed("far", 2), timed("close", 1.05), timed("best", 1), timed("stored", 3)]
    assert [each.id for each in contenders(field, (), "stored")] == ["best", "close", "stored"]
    assert contenders(field, {"best"}) == []


def test_verification_allows_the_margin_and_no_more():
    assert fails_verification("old", [timed("old", 1.04), timed("new", 1)], 0.05) is None
    assert "6.0% more than new" in fails_verification("old", [timed("old", 1.06), timed("new", 1)], 0.05)
    assert fails_verification("old", [timed("old", 1.06), timed("new", 1, status=Standing.REJECTED)], 0.05) is None
    rejected = [timed("old", 1, status=Standing.REJECTED), timed("new", 2)]
    assert "no longer approved: wrong" in fails_verification("old", rejected, 0.05)
