"""Devices that can be named, to plan for a GPU that is not here."""

import re

from warplens.devices.device import Device
from warplens.model import UserError

MAX_COUNT = 65536
_K = 1024

# Where a model comes in several forms, these are the figures of the SXM one. An MI250X is one of its two dies.
NAMED: dict[str, Device] = {
    "v100": Device("NVIDIA V100", "nvidia", 70, 80, 96 * _K),
    "t4": Device("NVIDIA T4", "nvidia", 75, 40, 64 * _K),
    "a100": Device("NVIDIA A100", "nvidia", 80, 108, 163 * _K),
    "a10": Device("NVIDIA A10", "nvidia", 86, 72, 99 * _K),
    "a40": Device("NVIDIA A40", "nvidia", 86, 84, 99 * _K),
    "rtx3090": Device("NVIDIA GeForce RTX 3090", "nvidia", 86, 82, 99 * _K),
    "l4": Device("NVIDIA L4", "nvidia", 89, 58, 99 * _K),
    "l40s": Device("NVIDIA L40S", "nvidia", 89, 142, 99 * _K),
    "rtx4090": Device("NVIDIA GeForce RTX 4090", "nvidia", 89, 128, 99 * _K),
    "h100": Device("NVIDIA H100", "nvidia", 90, 132, 227 * _K),
    "h200": Device("NVIDIA H200", "nvidia", 90, 132, 227 * _K),
    "gh200": Device("NVIDIA GH200", "nvidia", 90, 132, 227 * _K),
    "b200": Device("NVIDIA B200", "nvidia", 100, 148, 227 * _K),
    "rtx5090": Device("NVIDIA GeForce RTX 5090", "nvidia", 120, 170, 99 * _K),
    "a30": Device("NVIDIA A30", "nvidia", 80, 56, 163 * _K),
    "a10g": Device("NVIDIA A10G", "nvidia", 86, 80, 99 * _K),
    "l40": Device("NVIDIA L40", "nvidia", 89, 142, 99 * _K),
    "a2000": Device("NVIDIA RTX A2000", "nvidia", 86, 26, 99 * _K),
    "a4000": Device("NVIDIA RTX A4000", "nvidia", 86, 48, 99 * _K),
    "a4500": Device("NVIDIA RTX A4500", "nvidia", 86, 56, 99 * _K),
    "a5000": Device("NVIDIA RTX A5000", "nvidia", 86, 64, 99 * _K),
    "a6000": Device("NVIDIA RTX A6000", "nvidia", 86, 84, 99 * _K),
    "rtx4000ada": Device("NVIDIA RTX 4000 Ada Generation", "nvidia", 89, 48, 99 * _K),
    "rtx5000ada": Device("NVIDIA RTX 5000 Ada Generation", "nvidia", 89, 100, 99 * _K),
    "rtx6000ada": Device("NVIDIA RTX 6000 Ada Generation", "nvidia", 89, 142, 99 * _K),
    "rtxpro6000": Device("NVIDIA RTX PRO 6000", "nvidia", 120, 188, 99 * _K),
    "rtx2080ti": Device("NVIDIA GeForce RTX 2080 Ti", "nvidia", 75, 68, 64 * _K),
    "rtx3060": Device("NVIDIA GeForce RTX 3060", "nvidia", 86, 28, 99 * _K),
    "rtx3070": Device("NVIDIA GeForce RTX 3070", "nvidia", 86, 46, 99 * _K),
    "rtx3080": Device("NVIDIA GeForce RTX 3080", "nvidia", 86, 68, 99 * _K),
    "rtx4060": Device("NVIDIA GeForce RTX 4060", "nvidia", 89, 24, 99 * _K),
    "rtx4070": Device("NVIDIA GeForce RTX 4070", "nvidia", 89, 46, 99 * _K),
    "rtx4080": Device("NVIDIA GeForce RTX 4080", "nvidia", 89, 76, 99 * _K),
    "rtx5070": Device("NVIDIA GeForce RTX 5070", "nvidia", 120, 48, 99 * _K),
    "rtx5080": Device("NVIDIA GeForce RTX 5080", "nvidia", 120, 84, 99 * _K),
    "mi250x": Device("AMD Instinct MI250X", "amd", None, 110, 64 * _K, "gfx90a"),
    "mi300x": Device("AMD Instinct MI300X", "amd", None, 304, 64 * _K, "gfx942"),
}


def parse_devices(text: str) -> tuple[Device, ...]:
    """The devices that `NAME[:COUNT]` stands for. Case, blanks and dashes in the name don't matter."""
    name, colon, count = text.partition(":")
    device = NAMED.get(re.sub(r"[\s_-]|^nvidia|^amd|geforce|instinct|generation|rtx(?=[\s_-]*a)", "", name.lower()))
    if device is None:
        raise UserError(f"unknown device '{name}'; the names are {', '.join(NAMED)}")
    if colon and not (re.fullmatch(r"[0-9]{1,5}", count) and 1 <= int(count) <= MAX_COUNT):
        raise UserError(f"device '{text}': the count after the colon must be from 1 to {MAX_COUNT}")
    return (device,) * int(count or 1)
