"""Each command's options, run and report, shared by the command line and the server.

A command is a module with `OPTIONS`, which is a Schema, `run(options, context)` and `to_json(report, context)`.
`test` and `collectives` share the `to_json` of run_report.
"""
