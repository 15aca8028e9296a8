"""A name means one thing in the whole package, so that a search finds it and a reader need not ask which."""

import ast
from collections import defaultdict

from tests.support import ROOT

PACKAGE = ROOT / "server/warplens"


def test_each_class_name_is_used_once():
    places = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(f"{path.relative_to(PACKAGE)}:{node.lineno}")
    assert places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
