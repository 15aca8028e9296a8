"""The manual's tables against the code that they describe."""

import re

from tests.support import ROOT
from warplens.model import Code


def test_every_diagnostic_code_is_in_the_manual():
    table = (ROOT / "docs/command-line.md").read_text().partition("| `code` | is about |")[2].partition("\n\n")[0]
    listed = [code for cell in re.findall(r"(?m)^\|([^|]*)\|", table) for code in re.findall("`(.*?)`", cell)]
    assert sorted(listed) == sorted(Code)
