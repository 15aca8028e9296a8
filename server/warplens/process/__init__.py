"""The one place that starts, times out and kills a process tree."""

from warplens.process.cancel import Cancel, Cancelled
from warplens.process.child import Child, Finished, run, scratch_folder

__all__ = ["Cancel", "Cancelled", "Child", "Finished", "run", "scratch_folder"]
