"""The one place that starts, times out and kills a process tree."""

from warplens.process.cancel import Cancel, Cancelled
from warplens.process.child import Child, Finished, folder_in, run, scratch_folder

__all__ = ["Cancel", "Cancelled", "Child", "Finished", "folder_in", "run", "scratch_folder"]
