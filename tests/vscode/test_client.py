"""The client's unit tests, and what it must agree on with the server."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support import ROOT
from warplens import __version__
from warplens.devices import parse_devices
from warplens.project.files import HEADER_SUFFIXES
from warplens.source.table import SPECS, Kind
from warplens.toolchain.locate import find_nvcc, find_tool

pytestmark = pytest.mark.xdist_group("vscode")
CLIENT = ROOT / "vscode-client"
MANIFEST = json.loads((CLIENT / "package.json").read_text())


@pytest.mark.parametrize("name", ["listing", "pages", "server"])
def test_unit(node_test, name):
    node_test(f"unit/{name}")


def test_grammars(node_test, code_server, tmp_path):
    def output(*command):
        return subprocess.run(command, cwd=tmp_path, check=True, stdout=subprocess.PIPE, text=True).stdout

    nvcc = find_nvcc().path
    nvdisasm = find_tool("nvdisasm", str(Path(nvcc).parent))
    output(nvcc, "-ptx", "-arch=sm_80", "-lineinfo", "-o", "kernels.ptx", Path(__file__).with_name("kernels.cu"))
    sass = ""
    for target in ("sm_80", "sm_90"):
        output(nvcc, "-cubin", f"-arch={target}", "-o", "kernels.cubin", "kernels.ptx")
        sass += output(nvdisasm, "--print-code", "kernels.cubin")
    (tmp_path / "kernels.sass").write_text(sass)
    lines = [f"{spec.name}{'-2' * (spec.kind is Kind.COUNT)}: {spec.example}" for spec in SPECS.values()]
    (tmp_path / "directives.txt").write_text("\n".join(lines))
    node_test("unit/grammars", samples=tmp_path, code_server=code_server)


def test_the_vsix_carries_this_version_and_every_file_that_it_names(vsix):
    with zipfile.ZipFile(vsix) as archive:
        names = {name.removeprefix("extension/") for name in archive.namelist()}
    assert MANIFEST["version"] == __version__
    assert {f"wheel/warplens-{__version__}-py3-none-any.whl", "media/page.css"} <= names
    assert set(re.findall(r'"\./([^"]+)"', json.dumps(MANIFEST))) <= names


def test_settings_that_choose_a_program_or_flags_need_trust():
    restricted = MANIFEST["capabilities"]["untrustedWorkspaces"]["restrictedConfigurations"]
    texts = {
        name
        for name, setting in MANIFEST["contributes"]["configuration"]["properties"].items()
        if setting.get("items", setting)["type"] == "string" and "enum" not in setting
    }
    assert texts - set(restricted) == {"warplens.arch", "warplens.exclude", "warplens.collectives.bytes"}


def test_the_client_and_the_server_agree_on_devices_and_headers():
    devices = json.loads(re.search(r"DEVICES = (\[.*?\])", (CLIENT / "src/tune.ts").read_text())[1])
    assert {parse_devices(name)[0].vendor for name in devices} == {"nvidia"}
    suffixes = re.search(r"HEADER = /\\\.\((.*?)\)", (CLIENT / "src/server/relevance.ts").read_text())[1]
    assert {f".{suffix}" for suffix in suffixes.split("|")} == set(HEADER_SUFFIXES) - {".cuh"}


def test_the_manual_names_every_command_and_setting():
    manual, contributes = (ROOT / "docs/vscode.md").read_text(), MANIFEST["contributes"]
    names = [*(command["title"] for command in contributes["commands"]), *contributes["configuration"]["properties"]]
    assert [name for name in names if name not in manual] == []
