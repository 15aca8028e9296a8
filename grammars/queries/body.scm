; What source/body.py finds in a function's body.

[(for_statement) (for_range_loop) (while_statement) (do_statement)] @loop

(lambda_expression body: (compound_statement)) @lambda

; A declaration in a loop's head is no statement of its own, so a statement is known by where it stands.
(compound_statement (_) @statement)
(case_statement ":" (_) @statement)
(labeled_statement ":" (_) @statement)
(attributed_statement (_) @statement .)
(if_statement consequence: (_) @statement)
(else_clause (_) @statement)
(for_statement body: (_) @statement)
(for_range_loop body: (_) @statement)
(while_statement body: (_) @statement)
(do_statement body: (_) @statement)
