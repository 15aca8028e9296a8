"""Run one block of a kernel's SASS, with loaded data as unknown, and count its sectors and wavefronts. Pure."""
