; The parameters of a kernel's signature, in order. source/signature.py reads each one's name.

(function_definition
  declarator: (function_declarator
    parameters: (parameter_list
      [(parameter_declaration) (optional_parameter_declaration) (variadic_parameter_declaration)] @parameter)))
