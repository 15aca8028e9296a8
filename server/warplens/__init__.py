"""Check, inspect, test and tune CUDA kernels from comments above them."""

__version__ = "0.1.0"
