"""Inferred flags in an editor: their origin, their quick fixes, errors in host code, and slow build tools."""

import sys

from tests.kernels import write
from tests.lsp.client import DIAGNOSTICS, STATUS
from tests.lsp.samples import ADD, brief, document, hovered, lenses, stretch, until

USES = '#include "op.h"\n' + ADD.replace("+=", "OP")
OP = ADD.replace("+=", "OP")
RULE = "a.o: a.cu\n\tnvcc '-DOP={}' -c a.cu\n"


def take_fix(client, uri, title, settings):
    asked = {**document(uri), "range": stretch(0, 0, 0), "context": {"diagnostics": client.diagnostics(uri)}}
    (edit,) = (each["edit"] for each in client.request("textDocument/codeAction", asked) if title in each["title"])
    created, changed = edit["documentChanges"]
    assert created["uri"] == settings.as_uri()
    client.mark(uri)
    settings.write_text(changed["edits"][0]["newText"])


def test_the_status_names_the_makefile_and_a_change_to_it_counts(client, tmp_path):
    write(tmp_path, {"Makefile": RULE.format("+=")})
    uri = client.open(tmp_path / "a.cu", OP)
    status = client.status(uri).params
    assert (status["passed"], status["flags"]) == (1, {"origin": "Makefile", "guessed": False})
    client.mark(uri)
    write(tmp_path, {"Makefile": RULE.format("*=")})
    client.published(uri, lambda diagnostics: brief(diagnostics) == [(0, "check-failed")])


def test_a_guess_says_so_until_it_is_written_down(client, tmp_path):
    write(tmp_path, {"lib/op.h": "#define OP +=\n"})
    uri = client.open(tmp_path / "a.cu", USES)
    assert brief(client.settled(uri)) == [(0, "guessed-flags")]
    assert client.status(uri).params["flags"]["guessed"]
    take_fix(client, uri, "Write the guessed flags", tmp_path / "warplens.toml")
    client.published(uri, lambda diagnostics: not diagnostics)
    status = client.status(uri).params
    assert (status["passed"], status["flags"]) == (1, {"origin": "warplens.toml", "guessed": False})


def test_one_of_two_folders_is_chosen_by_a_quick_fix(client, tmp_path):
    write(tmp_path, {"plus/op.h": "#define OP +=\n", "times/op.h": "#define OP *=\n"})
    uri = client.open(tmp_path / "a.cu", USES)
    assert brief(client.settled(uri)) == [(0, "nvcc")]
    take_fix(client, uri, "-Itimes", tmp_path / "warplens.toml")
    client.published(uri, lambda diagnostics: brief(diagnostics) == [(1, "check-failed")])


def test_removing_the_second_folder_mends_the_error(client, tmp_path):
    write(tmp_path, {"plus/op.h": "#define OP +=\n", "times/op.h": "#define OP *=\n"})
    uri = client.open(tmp_path / "a.cu", USES)
    assert brief(client.settled(uri)) == [(0, "nvcc")]
    (tmp_path / "times/op.h").unlink()
    client.published(uri, lambda diagnostics: brief(diagnostics) == [(0, "guessed-flags")])
    write(tmp_path, {"times/op.h": "#define OP *=\n"})
    client.save(uri)
    assert brief(client.settled(uri)) == [(0, "nvcc")]


def test_a_missing_wheel_is_named_and_counts_once_it_is_there(client, tmp_path):
    (site := tmp_path / ".venv/lib/python3.12/site-packages").mkdir(parents=True)
    uri = client.open(tmp_path / "a.cu", f"#include <nvshmem_op.h>\n{OP}")
    install = client.status(uri).params["install"]
    assert install["wheel"].startswith("nvidia-nvshmem-cu") and install["python"] == sys.executable
    client.mark(uri)
    write(tmp_path, {"wheel/nvshmem/include/nvshmem_op.h": "#define OP +=\n"})
    (tmp_path / "wheel").rename(site / "nvidia")
    client.published(uri, lambda diagnostics: not diagnostics)


def test_an_error_in_host_code_leaves_the_kernels_on_show_and_passes_nothing(client, tmp_path):
    uri = client.open(tmp_path / "a.cu", ADD + "int main() {\n    return cudaGone(1);\n}\n")
    status = client.status(uri).params
    assert (status["state"], status["passed"], brief(client.diagnostics(uri))) == ("error", 0, [(5, "nvcc")])
    hover = hovered(client, uri, 2)
    assert "add.f32" in hover and "host code with errors left out" in hover
    (lens,) = lenses(client, uri)
    assert "regs" in lens and "host code with errors left out" in lens and "✓" not in lens
    code = client.request("warplens/code", {"uri": uri, "sass": False})
    assert code["partial"] and [each["status"] for each in code["kernels"]] == ["failed"]

    client.save(uri, ADD + "int main() {}\n")
    assert client.status(uri).params["passed"] == 1 and "left out" not in hovered(client, uri, 2)


def test_a_slow_build_file_shows_progress_and_no_errors_and_can_be_cancelled(client, tmp_path):
    makefile = write(tmp_path, {"Makefile": "X := $(shell sleep 600)\n" + RULE.format("+=")})
    uri = client.open(tmp_path / "a.cu", OP)
    begun = client.wait(lambda each: "Asking make" in str(each.params.get("value"))).params
    client.wait(lambda each: each.method == STATUS and each.params["message"] == "Asking make about Makefile")
    assert begun["value"]["cancellable"] and client.at("hover", uri, 0, 4)
    assert not any(each["diagnostics"] for each in client.said(DIAGNOSTICS))

    client.notify("window/workDoneProgress/cancel", {"token": begun["token"]})
    until(lambda: any("Makefile was cancelled" in each["message"] for each in client.diagnostics(uri)))
    client.mark(uri)
    makefile.write_text(RULE.format("+="))
    client.published(uri, lambda diagnostics: not diagnostics)
    assert client.status(uri, ["done"]).params["passed"] == 1
