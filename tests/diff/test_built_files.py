"""Objects, libraries, programs and other compilers' PTX."""

import subprocess

import pytest

from tests.kernels import nvcc, write
from tests.repositories import compared, outcomes
from tests.support import program
from warplens.model import UserError

SOURCE = "__global__ void a(int* p) { *p = VALUE; }\n__global__ void b(int* p) { p[1] = 5; }\n"
OTHERS = """\
.version 7.0
.target sm_80
.address_size 64
.entry fill(.param .u64 out) { .reg .b64 base; /* as a person writes it */
  ld.param.u64 base, [out]; st.global.u32 [base], 1; ret; }
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    write(folder, {"a.cu": SOURCE, "host.c": "int main() {}", "notes.txt": "words", "empty": ""})
    targets = [f"-gencode=arch=compute_{each},code=sm_{each}" for each in (80, 90)]
    for command in [
        *([nvcc(), "-c", f"-DVALUE={n}", "-Xcompiler=-fPIC", *targets, "a.cu", "-o", f"{n}.o"] for n in (1, 2)),
        [program("ar"), "rc", "1.a", "1.o"],
        [program("gcc"), "-shared", "2.o", "-o", "2.so"],
        [program("gcc"), "host.c", "-o", "host"],
    ]:
        subprocess.run(command, cwd=folder, check=True)
    return folder


def test_an_archive_against_a_shared_library_on_each_target(built):
    found = {(each["kernel"], each["arch"], each["status"]) for each in compared(built, "1.a", "2.so")["kernels"]}
    assert found == {
        (name, arch, status) for name, status in [("a", "changed"), ("b", "same")] for arch in ("sm_80", "sm_90")
    }
    assert outcomes(compared(built, "2.o", "2.so", arch=["sm_90"])) == {"a": "same", "b": "same"}


def test_ptx_in_any_layout(tmp_path):
    windows = "\ufeff" + OTHERS.replace("; ", ";\n").replace("base", "%rd1").replace("\n", "\r\n")
    write(
        tmp_path, {"a.ptx": OTHERS, "b.ptx": windows, "c.ptx": OTHERS.replace("], 1", "], 2"), "cut.ptx": OTHERS[:-3]}
    )
    assert [outcomes(compared(tmp_path, "a.ptx", f"{each}.ptx"))["fill"] for each in "bc"] == ["same", "changed"]
    with pytest.raises(UserError, match=r"cut\.ptx is not whole PTX"):
        compared(tmp_path, "cut.ptx", "cut.ptx")


@pytest.mark.parametrize("name", ["host", "notes.txt", "empty"])
def test_a_file_with_no_device_code_is_not_the_same_as_itself(built, name):
    with pytest.raises(UserError, match=f"{name} holds no device code"):
        compared(built, name, name)
