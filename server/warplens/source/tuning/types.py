"""The C++ types whose values a TUNE-ARGS line can make."""

import re

from msgspec import Struct

from warplens.lazy import lazy_pattern

_SCALARS = {
    "f64": ("double",),
    "f32": ("float",),
    "f16": ("__half", "half", "__nv_half", "_Float16", "cutlass::half_t", "c10::Half"),
    "bf16": ("__nv_bfloat16", "nv_bfloat16", "cutlass::bfloat16_t", "c10::BFloat16"),
    "e4m3": ("__nv_fp8_e4m3", "cutlass::float_e4m3_t"),
    "e5m2": ("__nv_fp8_e5m2", "cutlass::float_e5m2_t"),
    "bool": ("bool",),
    "i8": ("char", "signed char", "int8_t"),
    "u8": ("unsigned char", "uint8_t", "std::byte"),
    "i16": ("short", "int16_t"),
    "u16": ("unsigned short", "uint16_t"),
    "i32": ("int", "int32_t"),
    "u32": ("unsigned int", "unsigned", "uint32_t"),
    "i64": ("long", "long long", "int64_t", "ptrdiff_t"),
    "u64": ("unsigned long", "unsigned long long", "uint64_t", "size_t"),
}
_VECTOR = lazy_pattern(
    r"(u?)(char|short|int|longlong|long|float|double|(?:__)?half|(?:__)?nv_bfloat16)([1-4])(?:_\d+a)?"
)
_FP8_VECTOR = lazy_pattern(r"__nv_fp8x([24])_(e4m3|e5m2)")
_BY_NAME = {name: scalar for scalar, names in _SCALARS.items() for name in names}
_QUALIFIER = lazy_pattern(r"\b(?:const|volatile|restrict|__restrict|__restrict__|__grid_constant__)\b")


class Element(Struct, frozen=True):
    """`float4` is four lanes of `f32`."""

    scalar: str
    lanes: int = 1

    @property
    def bytes(self) -> int:
        return self.lanes * (int(self.scalar.lstrip("bfiu")) // 8 if self.scalar[-2:] in ("16", "32", "64") else 1)

    @property
    def is_whole(self) -> bool:
        return self.scalar[0] in "iu" or self.scalar == "bool"


class Type(Struct, frozen=True):
    """Of a parameter or a variable. For a pointer or an array, `element` and `is_const` are those of its items."""

    text: str
    element: Element | None
    is_pointer: bool = False
    is_const: bool = False
    is_array: bool = False

    @property
    def is_tensor_map(self) -> bool:
        return bool(re.search(r"\bCUtensorMap(?:_st)?\b", re.sub("<.*>", "", self.text)))

    @property
    def is_void_pointer(self) -> bool:
        return "".join(_QUALIFIER.sub("", self.text).split()) == "void*"


def element_of(name: str) -> Element | None:
    if name in _BY_NAME:
        return Element(_BY_NAME[name])
    if found := _FP8_VECTOR.fullmatch(name):
        return Element(found[2], int(found[1]))
    if found := _VECTOR.fullmatch(name):
        scalar = _BY_NAME.get("unsigned " * bool(found[1]) + found[2].replace("longlong", "long"))
        return Element(scalar, int(found[3])) if scalar else None
    return None


def read_type(text: str) -> Type:
    """`text` is as the demangler prints it, or a declaration less its name."""
    outer = text[text.rfind(">") + 1 :]
    item, star, after = text.rpartition("*") if "*" in outer else (text, "", "")
    lanes = 1
    for extent in re.findall(r"\[([0-9]+)\]", after):  # A pointer to rows, such as `float (*) [16]`.
        lanes *= int(extent)
    item = item.rstrip(" (") if star else item.partition("[")[0]
    element = element_of(" ".join(_QUALIFIER.sub(" ", item).split()))
    is_const = "*" not in item and bool(re.search(r"\bconst\b", re.sub("<.*>", "", item)))
    return Type(
        text,
        element and Element(element.scalar, element.lanes * lanes),
        is_pointer=bool(star),
        is_const=is_const,
        is_array=not star and "[" in outer,
    )
