"""What is written where in a CUDA source. Pure."""
