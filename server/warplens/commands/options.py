"""Turn the arguments of the command line, or of an editor, into a command's options."""

from collections.abc import Mapping

from warplens.project.schema import S, convert

WHERE = "the command line"
_THE_CALLERS = ("format", "verbose", "uri", "run", "passed-on")


def read_options(arguments: Mapping[str, object], schema: type[S]) -> S:
    """A caller may give one value for a list, "1,2" for ranks, and `_` for `-`."""
    values = {name: value for key, value in arguments.items() if (name := key.replace("_", "-")) not in _THE_CALLERS}
    if isinstance(ranks := values.get("ranks"), str):
        values["ranks"] = [
            int(word) if word.strip().isdecimal() and len(word) < 9 else word for word in ranks.split(",")
        ]
    for key, default in zip(schema.__struct_encode_fields__, schema.__struct_defaults__, strict=True):
        if default == () and isinstance(values.get(key), str | int):
            values[key] = [values[key]]
    return convert(values, schema, WHERE)
