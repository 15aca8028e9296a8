"""The GPUs that are here, and named ones."""
