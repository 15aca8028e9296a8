"""A header that doesn't stand alone, and the side view of a file whose kernels are defined elsewhere."""

from tests.kernels import write
from tests.lsp.samples import brief, document, hovered, lenses, stretch
from tests.lsp.test_project import becomes

HEADER = """\
// CHECK: mul.f32
template <int N>
__global__ void scale(Real* p) {
    p[threadIdx.x] =
        p[threadIdx.x] * Real(N) *
        Real(
            0.3f);
}
"""
MAIN = (
    'using Real = float;\n#include "../lib/scale.cuh"\nvoid run(Real* p) { const int n = 7; scale<n><<<1, 32>>>(p); }\n'
)


def test_a_header_has_its_includers_code_on_its_own_lines(client, tmp_path):
    main = write(tmp_path, {"src/main.cu": MAIN, "lib/scale.cuh": HEADER})
    uri = client.open(tmp_path / "lib/scale.cuh")
    assert client.settled(uri) == []
    assert lenses(client, uri)[0].startswith("✓ sm_80: 1 passed")
    assert lenses(client, uri)[0].endswith("built by main.cu")
    for line in (3, 4, 5, 6):
        assert all(each in hovered(client, uri, line, 12) for each in ("scale<7>", "mul.f32", "st.global"))
    (kernel,) = client.request("warplens/code", {"uri": uri})["kernels"]
    assert (kernel["kernel"], kernel["build"], kernel["firstLine"]) == ("scale<7>", "sm_80 in main.cu", 2)
    assert [4] in kernel["sourceLines"]

    client.change(uri, HEADER.replace("mul.f32", "div"))
    becomes(client, uri, ["check-failed"])
    client.save(uri, HEADER.replace("0.3f", "0.5f"))
    assert client.settled(uri) == []
    main.write_text(MAIN.replace("float", "double"))
    becomes(client, uri, ["check-failed"])


def test_a_header_gains_its_first_includer(client, tmp_path):
    (tmp_path / "src").mkdir()
    uri = client.open(write(tmp_path, {"lib/scale.cuh": HEADER}))
    assert (2, "nvcc") in brief(client.settled(uri))
    client.mark(uri)
    client.open(tmp_path / "src/main.cu", MAIN)
    becomes(client, uri, [])


def test_an_includer_shows_its_headers_kernels_and_their_failures(client, tmp_path):
    uri = client.open(write(tmp_path, {"src/main.cu": MAIN.replace("float", "double"), "lib/scale.cuh": HEADER}))
    assert brief(client.settled(uri)) == [(1, "check-failed")]
    assert client.status(uri).params["failed"] == 1
    header = (tmp_path / "lib/scale.cuh").as_uri()
    assert brief(client.diagnostics(header)) == [(0, "check-failed")]
    (kernel,) = client.request("warplens/code", {"uri": uri})["kernels"]
    assert (kernel["kernel"], kernel["definedIn"], kernel["line"], kernel["status"]) == (
        "scale<7>",
        header,
        2,
        "failed",
    )


def test_an_instance_is_offered_from_a_launch_in_an_includer_that_does_not_compile(client, tmp_path):
    write(tmp_path, {"src/main.cu": "#include <absent.h>\n" + MAIN, "lib/scale.cuh": HEADER})
    uri = client.open(tmp_path / "lib/scale.cuh")
    assert "in main.cu:1: absent.h" in client.settled(uri)[0]["message"]
    asked = {**document(uri), "range": stretch(2, 17, 17), "context": {"diagnostics": []}}
    instance, *_, draft = client.request("textDocument/codeAction", asked)
    assert instance["title"] == "Add INSTANCE: <7>"
    assert "// TUNE: N = 3, 7, 14\n" in draft["edit"]["changes"][uri][0]["newText"]


def test_a_pass_on_an_includers_unsaved_text_goes_with_that_text(client, tmp_path):
    main = write(tmp_path, {"src/main.cu": MAIN.replace("float", "double"), "lib/scale.cuh": HEADER})
    includer = client.open(main.as_uri(), MAIN)
    uri = client.open(tmp_path / "lib/scale.cuh")
    assert client.settled(uri) == []
    client.mark(uri)
    client.close(includer)
    becomes(client, uri, ["check-failed"])


def test_a_header_that_stands_alone_has_the_occupancy_of_its_includers_launch(client, tmp_path):
    launch = '#include "fill.cuh"\nvoid run(int* p) { dim3 block(32, 24); fill<<<1, block>>>(p); }\n'
    main = write(tmp_path, {"main.cu": launch, "fill.cuh": "__global__ void fill(int* p) { *p = 1; }\n"})
    uri = client.open(tmp_path / "fill.cuh")
    client.settled(uri)
    assert "75% at 768 threads" in hovered(client, uri, 0, 17)
    main.write_text(launch.replace("32, 24", "32"))
    assert "50% at 32 threads" in hovered(client, uri, 0, 17)
