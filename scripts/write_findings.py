"""Write docs/findings.md from the rules' own text. Run it with .venv/bin/python after changing a rule."""

from difflib import ndiff
from pathlib import Path
from textwrap import fill

from warplens.lints.findings import RULES
from warplens.lints.rule import Rule

PAGE = Path(__file__).resolve().parent.parent / "docs" / "findings.md"
HEAD = """\
<!-- Made by scripts/write_findings.py from the rules in server/warplens/lints/. -->
# Findings

[`warplens lint`](command-line.md#lint) and the editor say what is slow in a kernel, with no directive and no GPU. A
finding stands on your own line, once however many instances, targets and files share it. In the editor it is a hint,
which comes after the verdicts, for a file's first 200 kernel instances. A file with `#line` gets none.

| to silence | write |
| --- | --- |
| a statement, with all inside it | `// ALLOW: double-math (why)` above it, or at the end of its line |
| a kernel or a function | the same above it. Commas part several codes |
| a project | `ignore = ["double-math"]` under `[lint]` in warplens.toml |
| the editor | the setting `lint` |
"""


def section(rule: Rule) -> str:
    lines = ndiff(rule.example.strip().splitlines(), rule.mended.strip().splitlines())
    change = "\n".join(each[0] + each[2:] for each in lines if each[0] != "?")
    before, after = f"{rule.says} {rule.why}", f"**Mend:** {rule.mend} **Not reported:** {rule.silent}"
    return f"## {rule.code}\n\n{fill(before, 120)}\n\n```diff\n{change}\n```\n\n{fill(after, 120)}\n"


def page() -> str:
    return "\n".join([HEAD, *map(section, RULES)])


if __name__ == "__main__":
    PAGE.write_text(page())
