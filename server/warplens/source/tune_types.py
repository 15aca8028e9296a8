from warplens.source.tuning.types import Element, Type, read_type

__all__ = ["Element", "Type", "read_type"]
