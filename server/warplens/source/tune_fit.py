from warplens.source.tuning.fit import written_parameters

__all__ = ["written_parameters"]
