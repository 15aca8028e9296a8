"""Each command's options, run and JSON, shared by the command line and the server."""
