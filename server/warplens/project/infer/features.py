"""The options that nvcc's own errors ask for, where no build file has a say."""

import re
from collections.abc import Sequence

_OPTIONS = {
    "--expt-relaxed-constexpr": re.compile(r"flag '--expt-relaxed-constexpr' can be used"),
    "--extended-lambda": re.compile(r"requires --(?:expt-)?extended-lambda"),
    "-rdc=true": re.compile(r"requires separate compilation mode"),
}


def options_asked_for(errors: Sequence[str]) -> list[str]:
    return [option for option, asks in _OPTIONS.items() if any(map(asks.search, errors))]
