import os
import subprocess

import pytest

from tests.runs.project import Project
from tests.support import program
from warplens.devices import NAMED, describe, find_devices, parse_devices
from warplens.devices.probe import amd
from warplens.model import UserError


def test_named_devices():
    assert describe(parse_devices("H100:4")) == "4 x NVIDIA H100 (sm_90)"
    assert parse_devices("RTX 4090") == parse_devices("NVIDIA GeForce RTX 4090") == (NAMED["rtx4090"],)
    for text in ("h101", "", "h100:", "h100:0", "h100:x", "h100:99999"):
        with pytest.raises(UserError):
            parse_devices(text)


def test_nvidia_devices_come_from_the_driver(tmp_path):
    project = Project(tmp_path)
    project.pretend_gpus(90, 120)
    found = [gpu for gpu in find_devices(project.env) if gpu.vendor == "nvidia"]
    assert [(gpu.cc, gpu.sms, gpu.smem_limit) for gpu in found] == [(90, 132, 232448), (120, 132, 232448)]
    assert found[0].uuid != found[1].uuid


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({}, ["gfx942", "gfx90a"]),
        ({"HIP_VISIBLE_DEVICES": "1,0"}, ["gfx90a", "gfx942"]),
        ({"HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": "1"}, ["gfx942"]),
        ({"CUDA_VISIBLE_DEVICES": "1,-1,0"}, ["gfx90a"]),
        ({"ROCR_VISIBLE_DEVICES": "1", "HIP_VISIBLE_DEVICES": "0"}, ["gfx90a"]),
        ({"ROCR_VISIBLE_DEVICES": "GPU-0000000000000002"}, ["gfx90a"]),
        ({"ROCR_VISIBLE_DEVICES": ""}, []),
    ],
)
def test_amd_devices_come_from_the_kernels_list(tmp_path, env, expected):
    files = Project(tmp_path)
    # A CPU, two GPUs, and one whose device file this container lacks.
    for node, (simds, version) in enumerate([(0, 0), (1216, 90402), (440, 90010), (1216, 90402)]):
        facts = f"simd_count {simds}\nsimd_per_cu 4\ngfx_target_version {version}\ndrm_render_minor {127 + node}\n"
        files.write(f"sys/class/kfd/kfd/topology/nodes/{node}/properties", f"{facts}unique_id {node}\n")
    for minor in (128, 129):
        files.write(f"dev/dri/renderD{minor}", "")
    found = amd(env, str(tmp_path))
    assert [(gpu["gfx"], gpu["sms"]) for gpu in found] == [
        (gfx, {"gfx942": 304, "gfx90a": 110}[gfx]) for gfx in expected
    ]


@pytest.mark.gpu
def test_the_real_driver_agrees_with_nvidia_smi():
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    found = [gpu for gpu in find_devices(env) if gpu.vendor == "nvidia"]
    if not found:
        pytest.skip("there is no NVIDIA GPU")
    query = [program("nvidia-smi"), "--query-gpu=name,compute_cap", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()
    assert sorted(f"{gpu.name}, {gpu.cc / 10}" for gpu in found) == sorted(listed)
    assert find_devices({**env, "CUDA_VISIBLE_DEVICES": ""}) == ()
