from warplens.analysis.artifacts import in_parallel as in_parallel
