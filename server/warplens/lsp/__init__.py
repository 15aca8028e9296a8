"""The language server, and the only layer that knows the protocol."""
