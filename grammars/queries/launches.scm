; What source/launches.py finds in a function's body.

(call_expression (kernel_call_syntax)) @launch
