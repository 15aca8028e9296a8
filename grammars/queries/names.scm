; Where a name gets a value, and where it may get another. source/constants.py reads these.

[(declaration) (parameter_declaration) (optional_parameter_declaration) (for_range_loop)] @declaration

(assignment_expression left: (_) @changed)
(update_expression argument: (_) @changed)
(pointer_expression operator: "&" argument: (_) @changed)
