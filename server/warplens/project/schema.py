"""Check a table of settings or options against a type, with errors that name the key."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, inspect

from warplens.model import UserError

Text = Annotated[str, Meta(pattern=r"^[^\0]*$")]
"""No program takes an argument with a NUL."""
Seconds = Annotated[float, Meta(gt=0, le=86400, description="more than 0 and at most 86400 seconds")]


class Schema(msgspec.Struct, frozen=True, rename="kebab"):
    """A field's `Meta.description` completes "must be". `__post_init__` raises ValueError("'key' problem")."""


S = TypeVar("S", bound=Schema)
_WORDS = {"Str": "a string", "Bool": "true or false", "Int": "a whole number", "Float": "a number", "Dict": "a table"}


def convert(values: Mapping[str, object], schema: type[S], where: str) -> S:
    """None says nothing. `where` opens each error, such as "warplens.toml: [[suite]] 2"."""
    keys = schema.__struct_encode_fields__
    if unknown := [key for key in values if key not in keys]:
        from difflib import get_close_matches

        close = get_close_matches(unknown[0], keys, 1)
        hint = f"did you mean '{close[0]}'?" if close else f"the keys are {', '.join(sorted(keys))}"
        raise UserError(f"{where}: unknown key '{unknown[0]}'; {hint}")
    given = {key: value for key, value in values.items() if value is not None}
    try:
        return msgspec.convert(given, schema)
    except (msgspec.ValidationError, UnicodeError) as error:
        problems = (_problem(given.get(each.encode_name), each) for each in msgspec.structs.fields(schema))
        raise UserError(f"{where}: {next(filter(None, problems), error)}") from None


def _problem(value: object, field: msgspec.structs.FieldInfo) -> str | None:
    if value is None:
        return f"'{field.encode_name}' is missing" if field.required else None
    try:
        msgspec.convert(value, field.type)
    except (msgspec.ValidationError, UnicodeError) as error:
        if r"^[^\\0]" in str(error):
            return f"'{field.encode_name}' holds a NUL character"
        return f"'{field.encode_name}' must be {_wanted(inspect.type_info(field.type))}, not {value!r}"
    return None


def _wanted(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata():
            return (kind.extra_json_schema or {}).get("description") or _wanted(kind.type)
        case inspect.UnionType():
            return ", or ".join(_wanted(each) for each in kind.types if not isinstance(each, inspect.NoneType))
        case inspect.LiteralType():
            return f"one of {', '.join(map(str, kind.values))}"
        case inspect.CollectionType():
            return f"a list{' that is not empty' * bool(kind.min_length)}, each item {_wanted(kind.item_type)}"
        case inspect.DictType() if not isinstance(kind.value_type, inspect.AnyType | inspect.CustomType):
            return f"a table, each value {_wanted(kind.value_type)}"
    return _WORDS.get(type(kind).__name__.removesuffix("Type"), "of another type")
