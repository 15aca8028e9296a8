from warplens.analysis.file_options import FileOptions, read_file_options

Preamble = FileOptions
read_preamble = read_file_options
