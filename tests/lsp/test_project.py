"""Headers, settings and databases that change under an open file; folders; trust."""

import json
import os
import time

import pytest

from tests.kernels import write
from tests.lsp.client import DIAGNOSTICS
from tests.lsp.samples import ADD, FAILING, GATED, brief, hovered, lenses, until
from tests.support import missing
from warplens.toolchain.locate import MissingTool, find_filecheck

USES = '#include "sub/op.inc"\n' + ADD.replace("+=", "OP")
DEFINED = "#ifndef OP\n#define OP +=\n#endif\n" + ADD.replace("+=", "OP")


def becomes(client, uri, codes):
    client.published(uri, lambda diagnostics: [code for _, code in brief(diagnostics)] == codes)
    client.mark(uri)


def test_a_header_that_appears_changes_or_is_shadowed_rechecks_with_no_watcher(start, tmp_path):
    client = start(settings={"flags": ["-Ilib"]})
    (tmp_path / "sub").mkdir()
    becomes(client, uri := client.open(tmp_path / "a.cu", USES), ["nvcc"])
    (header := tmp_path / "lib/sub/op.inc").parent.mkdir(parents=True)
    header.write_text("#define OP +=\n")
    becomes(client, uri, [])

    before = header.stat()
    header.write_text("#define OP *=\n")
    os.utime(header, ns=(before.st_atime_ns, before.st_mtime_ns))
    becomes(client, uri, ["check-failed"])

    until(lambda: "SASS" in hovered(client, uri, 3))
    (tmp_path / "sub/op.inc").write_text("#define OP +=\n")
    becomes(client, uri, [])


def test_a_header_that_was_only_looked_for_rechecks_when_it_appears(start, tmp_path):
    write(tmp_path, {"include/lib/detail/op.inc": "#define OP +=\n", "build/include/other.h": ""})
    client = start(settings={"flags": ["-Ibuild/include", "-Iinclude"]})
    asking = '#include "lib/detail/op.inc"\n#if __has_include("local.h")\n#undef OP\n#define OP *=\n#endif\n'
    becomes(client, uri := client.open(tmp_path / "a.cu", asking + ADD.replace("+=", "OP")), [])
    write(tmp_path, {"local.h": ""})
    becomes(client, uri, ["check-failed"])
    (tmp_path / "local.h").unlink()
    becomes(client, uri, [])
    write(tmp_path, {"build/include/lib/detail/op.inc": "#define OP *=\n"})
    becomes(client, uri, ["check-failed"])


@pytest.mark.parametrize("primed", [False, True])
def test_the_headers_are_still_watched_after_a_timeout(start, tmp_path, primed):
    slow = "template <int N> __device__ int f(int x) { if constexpr (N) return f<N - 1>(x) ^ f<N - 1>(x * x + N); else return x; }\n"
    write(tmp_path, {"sub/op.inc": slow + "#define OP += f<24>(threadIdx.x) +\n"})
    client = start(settings={"compileTimeout": 3, "primed": primed})
    becomes(client, uri := client.open(tmp_path / "a.cu", USES), ["toolchain"])
    write(tmp_path, {"sub/op.inc": "#error mended\n"})
    becomes(client, uri, ["nvcc"])


def test_saving_a_header_rechecks_the_saved_text_and_not_the_half_typed(client, tmp_path):
    (tmp_path / "sub").mkdir()
    header = client.open(tmp_path / "sub/op.inc", "#define OP +=\n")
    uri = client.open(tmp_path / "a.cu", USES)
    assert client.settled(uri) == []
    client.change(uri, "half typed\n" + USES)
    client.save(header, "#define OP *=\n")
    said = client.wait(lambda each: each.method == DIAGNOSTICS and each.params["diagnostics"]).params
    assert (said["uri"], brief(said["diagnostics"])) == (uri, [(2, "check-failed")])


@pytest.mark.parametrize("change", ["rewritten", "removed", "shadowed"])
def test_a_header_that_changes_during_the_compile_leaves_no_pass(start, gated, tmp_path, change):
    header = write(tmp_path, {"lib/sub/op.inc": "#define OP +=\n"})
    client = start(settings=gated.settings | {"flags": ["-Ilib"]})
    uri = client.open(tmp_path / "a.cu", USES + GATED)
    until(gated.compilers)
    if change == "removed":
        header.unlink()
    else:
        write(tmp_path, {"sub/op.inc" if change == "shadowed" else header: "#define OP *=\n"})
    gated.open()
    becomes(client, uri, ["nvcc" if change == "removed" else "check-failed"])


def test_a_headers_line_shows_the_code_that_it_makes_in_an_open_file(client, tmp_path):
    text = "#pragma once\ntemplate <class T> __device__ T squared(T x) {\n    return x * x;\n}\n"
    client.settled(header := client.open(write(tmp_path, {"lib.cuh": text})))
    assert hovered(client, header, 2) is None
    (tmp_path / "src").mkdir()
    source = '#include "../lib.cuh"\n__global__ void k(double* y) { *y = squared(*y); }'
    client.settled(client.open(tmp_path / "src/a.cu", source))
    assert hovered(client, header, 2).startswith("As compiled in `a.cu`\n\n**PTX** · `k` · sm_80\n\n```ptx\nmul.f64")
    client.change(header, "\n" + text)
    assert "Stale" in hovered(client, header, 3) and "mul.f64" in hovered(client, header, 3)


def test_nothing_is_rechecked_for_files_that_do_not_matter(client, tmp_path):
    client.settled(uri := client.open(tmp_path / "a.cu", FAILING))
    until(lambda: "SASS" in hovered(client, uri, 2))
    since = len(client.messages)
    (tmp_path / ".a.cu.swp").write_text("x")
    client.notify("workspace/didChangeWatchedFiles", {"changes": []})
    time.sleep(1.2)
    assert client.said(DIAGNOSTICS, since) == []


def test_settings_files_and_databases_are_picked_up_as_they_come(client, tmp_path):
    becomes(client, uri := client.open(tmp_path / "a.cu", DEFINED), [])
    settings = tmp_path / "warplens.toml"
    settings.write_text("flags = [")
    becomes(client, uri, ["settings"])
    settings.write_text('flags = ["-DOP=*="]')
    becomes(client, uri, ["check-failed"])
    settings.unlink()
    becomes(client, uri, [])

    (database := tmp_path / "build/compile_commands.json").parent.mkdir()
    database.write_text('[{"directory": ')
    becomes(client, uri, ["settings"])
    entry = {"directory": str(tmp_path), "file": "a.cu", "arguments": ["nvcc", "-DOP=*=", "-c", "a.cu"]}
    database.write_text(json.dumps([entry]))
    becomes(client, uri, ["check-failed"])


def test_the_editors_settings_apply_with_no_restart(client, tmp_path):
    def configure(**settings):
        client.mark(uri)
        client.mark(bare)
        client.notify("workspace/didChangeConfiguration", {"settings": {"warplens": settings}})

    (tmp_path / "warplens.toml").write_text('arch = ["sm_86"]')
    uri, bare = client.open(tmp_path / "a.cu", FAILING), client.open(tmp_path / "bare.cu", "int x = y;")
    assert client.settled(uri) and client.settled(bare)
    configure(arch=["sm_90"], nvcc="", hideCompilerDiagnosticsWithoutChecks=True, serverPath="the client's own")
    assert client.settled(uri) and client.settled(bare) == []
    assert "sm_90" in lenses(client, uri)[0]
    configure(exclude=["**/a.cu"])
    assert client.settled(uri) == lenses(client, uri) == [] and client.settled(bare)
    configure(arch="sm_90")
    assert "'arch' must be a list" in client.settled(uri)[0]["message"]
    configure(codeLens=False)
    assert brief(client.settled(uri)) == [(0, "check-failed")] and lenses(client, uri) == []


def test_each_workspace_folder_is_the_start_of_its_own_relative_paths(start, tmp_path):
    folders = [tmp_path / "plus", tmp_path / "times"]
    for folder, operator in zip(folders, "+*", strict=True):
        (folder / "lib/sub").mkdir(parents=True)
        (folder / "lib/sub/op.inc").write_text(f"#define OP {operator}=\n")
    first, second = ({"uri": each.as_uri(), "name": each.name} for each in folders)
    client = start(settings={"flags": ["-Ilib"]}, workspaceFolders=[first])
    plus, times = (client.open(folder / "a.cu", USES) for folder in folders)
    assert client.settled(plus) == client.settled(times) == []
    client.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": [second], "removed": []}})
    becomes(client, times, ["check-failed"])
    assert client.command("check", uri=times)["results"][0]["path"] == "a.cu"


def test_an_untrusted_project_runs_nothing(start, tmp_path):
    (program := tmp_path / "nvcc").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    (tmp_path / "warplens.toml").write_text(
        'nvcc = "./nvcc"\n[[suite]]\nname="s"\nrunner="command"\ncommand=["./nvcc"]'
    )
    client = start(initializationOptions=None)
    uri = client.open(tmp_path / "a.cu", FAILING)
    assert sorted(code for _, code in brief(client.settled(uri))) == ["check-failed", "settings"]
    assert client.command("check", uri=uri)["summary"]["failed"] == 1
    for command in ("runTests", "runCollectives"):
        asked = client.ask("workspace/executeCommand", {"command": f"warplens.{command}", "arguments": [{"uri": uri}]})
        refusal = client.wait(lambda each: "error" in each.body, asked[1]).body["error"]
        assert "initializationOptions.trusted" in refusal["message"]
    assert not (tmp_path / "ran").exists()


def test_a_filecheck_file_has_its_verdicts_and_hovers_too(client, tmp_path):
    try:
        find_filecheck()
    except MissingTool:
        missing("FileCheck")
    (tmp_path / "warplens.toml").write_text('[[filecheck]]\npaths = ["*.cu"]\nprefixes = { sm_80 = ["CHECK"] }')
    uri = client.open(tmp_path / "a.cu", FAILING)
    assert brief(client.settled(uri)) == [(0, "filecheck")]
    shown = until(lambda: hovered(client, uri, 2))
    assert "add.f32" in shown and "Stale" not in shown
