"""Read a file's preamble once, and copy the compilers from that point for each body. Plain nvcc is the oracle."""
