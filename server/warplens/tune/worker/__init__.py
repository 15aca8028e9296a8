"""The process that owns the GPU. It may run in the project's Python, so it imports nothing else of warplens."""
