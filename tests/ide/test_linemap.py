import random

from warplens.ide.linemap import line_map
from warplens.source.text import Lines


def test_lines_are_followed_through_random_edits():
    chance = random.Random(2)
    old = [line for number in range(60) for line in (f"void kernel_{number}() {{", "    y[i] = x[i];", "}", "")]
    for _ in range(200):
        new = list(enumerate(old, 1))
        for _ in range(chance.randrange(12)):
            place = chance.randrange(len(new))
            new[place : place + chance.randrange(3)] = [(None, f"// {chance.random()}")] * chance.randrange(3)
        found = line_map(Lines("\n".join(old)), Lines("\n".join(text for _, text in new)))
        assert list(found.news) == sorted(set(found.news)) and list(found.olds) == sorted(set(found.olds))
        for now, (was, text) in enumerate(new, 1):
            if text.startswith("void"):
                assert (found.to_old(now), found.to_new(was)) == (was, now)


def test_an_edited_line_is_told_from_a_new_one_beside_it():
    found = line_map(Lines("a\ny[i] = x[i];\nb"), Lines("a\nint fresh = 0;\ny[i] = 2 * x[i];\nb"))
    assert [found.to_old(line) for line in (1, 2, 3, 4)] == [1, None, 2, 3]
