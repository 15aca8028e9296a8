"""The GPUs that are here, and named ones."""

from warplens.devices.device import Device, describe
from warplens.devices.local import find_devices
from warplens.devices.named import NAMED, parse_devices

__all__ = ["NAMED", "Device", "describe", "find_devices", "parse_devices"]
