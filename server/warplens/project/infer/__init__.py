"""Flags for a file that no database and no setting covers. Each source of them has a file; `sources` has the order."""
