"""Each command's options, run and report, shared by the command line and the server.

A command is a module with `read_options(arguments, context)`, `run(options, context)` and `to_json(report, context)`.
Only the first and the last deal in dicts. `test` and `collectives` share run_report's `to_json`.
"""
