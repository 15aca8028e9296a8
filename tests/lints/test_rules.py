"""Each rule on its own examples, which are the manual's."""

import runpy

import pytest

from tests.kernels import analysed, nvcc, write
from tests.support import ROOT
from warplens.lints.findings import RULES, kernel_findings
from warplens.model import FINDINGS


def codes(folder, name, text):
    analysis = analysed(write(folder, {name: text}), sass=True)
    assert analysis.built
    return {each.code for kernel in analysis.built for each in kernel_findings(kernel)}


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.code)
def test_a_rule_finds_its_example_and_not_the_mended_one(rule, tmp_path):
    nvcc()
    assert codes(tmp_path, "example.cu", rule.example) == {rule.code}
    assert codes(tmp_path, "mended.cu", rule.mended) == set()


def test_the_manual_has_every_rule_as_it_is_written():
    script = runpy.run_path(str(ROOT / "scripts/write_findings.py"))
    assert script["PAGE"].read_text() == script["page"](), "run scripts/write_findings.py"
    assert tuple(each.code for each in RULES) == FINDINGS
