"""In the editor, settings that can't be used fail the files under them, and the rest of a folder is still checked."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from warplens.analysis.result import Analysis, Result
from warplens.model import Code, Diagnostic, Severity, Span, UserError
from warplens.project.files import read_source
from warplens.project.settings import FILE_NAME
from warplens.source.document import read_document
from warplens.source.text import Unreadable
from warplens.toolchain.locate import NoToolchain

T = TypeVar("T")


def contained(work: Callable[[], T], path: Path, keeps_going: bool) -> T | Analysis:
    try:
        return work()
    except UserError as error:
        if not keeps_going or isinstance(error, NoToolchain):
            raise
        message = str(error)
    # It is an error even if the file has no checks, since the settings may name a FileCheck suite.
    settings = next(filter(os.path.isfile, (folder / FILE_NAME for folder in path.parents)), path)
    place = settings if message.startswith(f"{settings}: ") else path
    fault = Diagnostic(place, Span(1), Severity.ERROR, Code.SETTINGS, message.removeprefix(f"{place}: "))
    unchecked = Result(path.name, 1, problem="not checked, since its settings can't be used")
    return Analysis(path, "", None, (unchecked,) * _may_have_checks(path), (fault,))


def _may_have_checks(path: Path) -> bool:
    try:
        return read_document(path, read_source(path)).has_checks
    except Unreadable:
        return True
