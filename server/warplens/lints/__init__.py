"""Findings: what is slow in a kernel, told with no directive. One file for each rule."""
