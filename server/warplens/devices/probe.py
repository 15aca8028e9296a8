"""A script that prints the usable GPUs as JSON. It needs only the standard library, so it can run on any node."""

import ctypes
import json
import os
from collections.abc import Mapping

Fields = dict[str, object]

# From CUdevice_attribute in cuda.h.
_MULTIPROCESSORS, _MAJOR, _MINOR, _SHARED_OPT_IN = 16, 75, 76, 97
# From CUresult. Any other error means that there may well be a GPU, which can't be reached.
_STUB_LIBRARY, _NO_DEVICE = 34, 100


def nvidia() -> list[Fields]:
    """The driver itself applies CUDA_VISIBLE_DEVICES, CUDA_DEVICE_ORDER and MIG."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        if str(error).startswith("libcuda.so.1: cannot open shared object file"):
            return []
        raise SystemExit(f"NVIDIA's driver can't be loaded: {error}") from None
    count = ctypes.c_int()
    status = cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count))
    if status in (_NO_DEVICE, _STUB_LIBRARY):
        return []
    if status:
        name = ctypes.c_char_p()
        if hasattr(cuda, "cuGetErrorName"):
            cuda.cuGetErrorName(status, ctypes.byref(name))
        raise SystemExit(f"cuInit gave error {status}" + (f" ({name.value.decode()})" if name.value else ""))
    return [_nvidia_device(cuda, ordinal) for ordinal in range(count.value)]


def _nvidia_device(cuda: ctypes.CDLL, ordinal: int) -> Fields:
    def call(function: str, *arguments: object) -> None:
        if status := getattr(cuda, function)(*arguments):
            raise SystemExit(f"{function} gave error {status} for GPU {ordinal}")

    def attribute(number: int) -> int:
        value = ctypes.c_int()
        call("cuDeviceGetAttribute", ctypes.byref(value), number, device)
        return value.value

    device, name, uuid = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    call("cuDeviceGet", ctypes.byref(device), ordinal)
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceGetUuid_v2" if hasattr(cuda, "cuDeviceGetUuid_v2") else "cuDeviceGetUuid", uuid, device)
    return {
        "name": name.value.decode("utf-8", "surrogateescape"),
        "vendor": "nvidia",
        "cc": 10 * attribute(_MAJOR) + attribute(_MINOR),
        "sms": attribute(_MULTIPROCESSORS),
        "smem_limit": attribute(_SHARED_OPT_IN),
        "uuid": uuid.raw.hex(),
    }


def amd(env: Mapping[str, str], root: str = "") -> list[Fields]:
    """The kernel's own list of ROCm devices, narrowed as the ROCm runtime and then HIP narrow it."""
    nodes = f"{root}/sys/class/kfd/kfd/topology/nodes"
    numbers = sorted(os.listdir(nodes), key=int) if os.path.isdir(nodes) else []
    devices = [device for number in numbers if (device := _amd_device(f"{nodes}/{number}", root))]
    devices = _visible(devices, env.get("ROCR_VISIBLE_DEVICES"))
    hip = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
    return _visible(devices, next((env[name] for name in hip if name in env), None))


def _amd_device(node: str, root: str) -> Fields | None:
    pairs = (line.split() for line in _read(f"{node}/properties").splitlines())
    facts = {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].isdigit()}
    render = f"renderD{facts.get('drm_render_minor')}"
    # CPUs are nodes too, and a container sees nodes whose device it was not given.
    if not facts.get("simd_count") or not os.access(f"{root}/dev/dri/{render}", os.R_OK | os.W_OK):
        return None
    version = facts.get("gfx_target_version", 0)
    return {
        "name": _read(f"{root}/sys/class/drm/{render}/device/product_name").strip() or "AMD GPU",
        "vendor": "amd",
        "sms": facts["simd_count"] // (facts.get("simd_per_cu") or 1),
        "smem_limit": facts.get("lds_size_in_kb", 0) * 1024 or None,
        "gfx": f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}",
        "uuid": f"GPU-{facts.get('unique_id', 0):016x}/{render}",
    }


def _visible(devices: list[Fields], choice: str | None) -> list[Fields]:
    """The devices that a list of indices or UUIDs names, up to its first entry that names none."""
    if choice is None:
        return devices
    chosen: list[Fields] = []
    for word in map(str.strip, choice.split(",")):
        by_uuid = [device for device in devices if word.startswith("GPU-") and str(device["uuid"]).startswith(word)]
        named = devices[int(word) : int(word) + 1] if word.isdecimal() else by_uuid
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def _read(path: str) -> str:
    try:
        with open(path, errors="surrogateescape") as file:
            return file.read()
    except OSError:
        return ""


if __name__ == "__main__":
    print("\n" + json.dumps(nvidia() + amd(os.environ)))
