"""Generated index arithmetic: the addresses that the model finds in nvcc's SASS are those that g++'s code computes."""

import random
import re
import subprocess

import pytest

from tests.kernels import analysed, nvcc, write
from tests.support import program
from warplens.access.model import EXACT_STEPS

COUNT = 40
TYPES = ("int", "unsigned", "long long", "unsigned long long", "short", "unsigned char")
HOST = """
#include <algorithm>
#include <cstdio>
#define __global__
using std::max, std::min;
struct { unsigned x; } threadIdx;
int __popc(unsigned v) { return __builtin_popcount(v); }
int __clz(unsigned v) { return v ? __builtin_clz(v) : 32; }
unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }
"""


def expression(pick, depth, names):
    """With no undefined behaviour: sums and products are unsigned, and divisors and shifts are in range."""
    if not depth:
        return pick.choice([*names, str(pick.choice([1, 3, 8, 100, 77777]))])
    a, b, c = (expression(pick, depth - 1, names) for _ in range(3))
    kind, wide = pick.choice(TYPES), pick.choice(TYPES[1:4:2])
    return pick.choice(
        [
            f"(({wide})({kind}){a} {pick.choice('+-*')} {b})",
            f"(({kind}){a} {pick.choice('&|^')} ~({kind}){b})",
            f"(({kind}){a} {pick.choice('/%')} ({kind})(({b} & 63) + 1))",
            f"(({kind}){a} {pick.choice('/%')} {pick.choice([3, 8, 10, 33])})",
            f"(({kind})({a} - 9u) >> ({b} & 7))",
            f"(({wide}){a} << ({b} & 31))",
            f"(({kind}){a} {pick.choice(['<', '>=', '=='])} ({kind}){b} ? {c} : {a})",
            f"{pick.choice(['min', 'max'])}(({wide}){a}, ({wide}){b})",
            f"{pick.choice(['min', 'max'])}((int)({a} - 20u), (int){b})",
            f"{pick.choice(['__popc', '__clz'])}((unsigned){a})",
            f"__umulhi({a} * 2654435761u, {b})",
        ]
    )


def kernel(number, pick):
    start, step, test = expression(pick, 2, "tnm"), expression(pick, 2, "tvk"), expression(pick, 1, "tvn")
    return f"""// LAUNCH: block = 32, n = 37, m = -5000000011
__global__ void k{number}(char* p, int n, long long m) {{
    unsigned t = threadIdx.x;
    unsigned long long v = {start};
    for (int k = 0; k < {pick.choice(["1", "n % 8", "t % 5"])}; k++) if ({test} & 1) v += {step};
    p[(v ^ v >> 20 ^ v >> 40) % (1 << 20)] = 1;
}}
"""


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder, pick = tmp_path_factory.mktemp("generated"), random.Random(14)
    text = "".join(kernel(number, pick) for number in range(COUNT))
    calls = "".join(f"k{number}, " for number in range(COUNT))
    printing = text.replace("p[(v", 'printf("%llu ", (v').replace("] = 1;", ");")
    main = f"int main() {{ for (auto k : {{{calls}}}) for (threadIdx.x = 0; threadIdx.x < 32; threadIdx.x++)"
    write(folder, {"host.cpp": f"{HOST}{printing}{main} k(0, 37, -5000000011); }}"})
    subprocess.run([program("g++"), "-std=c++17", "-w", "host.cpp", "-o", "host"], cwd=folder, check=True)
    return folder, text, list(map(int, subprocess.check_output([folder / "host"]).split()))


@pytest.mark.xdist_group("generated accesses")
@pytest.mark.parametrize("target", ["sm_75", "sm_80", "sm_90", "sm_100", "sm_120"])
def test_addresses_are_those_of_the_host(generated, target):
    nvcc()
    folder, text, wanted = generated
    unknown = []
    kernels = analysed(write(folder, {f"{target}.cu": f"// ARCH: {target}\n{text}"}), sass=True).built
    for number, built in enumerate(kernels):
        (run,) = built.accesses().runs(EXACT_STEPS)
        if any(each.tally.doubt for each in run.counted):
            assert re.search(r"(div|rem)\.[us]16", built.ptx.text), "only a short division goes through floats"
            unknown.append(built.name.plain)
        elif len(run.counted) == 1:
            found, own = run.counted[0].tally.worst.addresses, wanted[32 * number : 32 * number + 32]
            assert [each - found[0] for each in found] == [each - own[0] for each in own], built.name
    assert len(kernels) == COUNT
    assert len(unknown) <= COUNT // 4
