"""The standard that code needs, where nothing names one."""

import re
from collections.abc import Sequence

from warplens.lazy import lazy_pattern

LATER = 20
_ASKS = lazy_pattern(r"(?i)(?:#error|static assertion).*c\+\+ ?(17|20)")
_OF_THE_LATER = lazy_pattern(
    r"""\b(?:concept|requires|consteval|constinit|char8_t|using\ enum|nontype|non-type|lambda|auto|virtual)\b | <=>
      | [cC]\+\+ ?20 | __cplusplus | "(?:\w+::)*std(?:::\w+)*"\ has\ no\ member | std::(?:numbers|ranges|views)""",
    re.VERBOSE,
)


def later_standard(errors: Sequence[str], named: str | None, is_first_look: bool) -> str | None:
    """One to try. A named one gives way only to a library that refuses it outright.

    While a file is being edited, most errors are slips, and only those that point to the standard are worth a compile.
    """
    if named:
        asked = max((found[1] for each in errors if (found := _ASKS.match(each))), default="")
        return f"c++{asked}" if asked > named[-2:] else None
    return f"c++{LATER}" if is_first_look or any(map(_OF_THE_LATER.search, errors)) else None
