"""What a file's surroundings say about how to compile it."""
