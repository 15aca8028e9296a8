"""Finding and running NVIDIA's tools and FileCheck, and reading their messages."""
