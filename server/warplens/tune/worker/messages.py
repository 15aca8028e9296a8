"""What warplens and its GPU worker send each other. Only the standard library is needed here."""

from dataclasses import dataclass

Number = int | float
NEEDED_MODULES = ("numpy", "cuda.bindings")
LAUNCHED = "warplens: the launch has ended"


@dataclass(frozen=True)
class PythonFunction:
    path: str
    name: str
    label: str
    """As the directive spells it."""
    names: tuple[tuple[str, Number | str], ...] = ()
    """The sizes and the like, for it to ask for by name."""


@dataclass(frozen=True)
class RecordField:
    """`count` scalars in a row, in each struct of a buffer."""

    name: str
    """Such as `.inner.value`."""
    scalar: str
    offset: int
    count: int
    bounds: tuple[Number, Number] = (0, 0)


@dataclass(frozen=True)
class Record:
    size: int
    fields: tuple[RecordField, ...]


@dataclass(frozen=True)
class TensorMap:
    buffer: str
    box: tuple[int, ...]
    """In scalars, and in the order of the buffer's shape."""
    swizzle: int = 0
    l2: int = 0


@dataclass(frozen=True)
class Argument:
    name: str
    kind: str
    """As in TUNE-ARGS, or "scalar", "made" or "struct"."""
    scalar: str = ""
    """Such as "f32"; "" for bytes of a type that we don't know."""
    shape: tuple[int, ...] = ()
    """In scalars. Of a struct, its bytes."""
    bounds: tuple[Number, Number] = (0, 0)
    values: tuple[Number, ...] = ()
    maker: PythonFunction | None = None
    by_address: bool = True
    is_const: bool = False
    symbol: str = ""
    """The module's variable that takes it, if no parameter does."""
    size: int = 8
    """Of that parameter or variable, in bytes."""
    is_writable: bool = False
    """Whether that variable, or this member of a struct, is itself the data, and in global memory."""
    holder: str = ""
    """The struct that it is a member of, at `offset`."""
    offset: int = 0
    is_passed: bool = True
    """If not, the kernel reaches it through a tensor map alone."""
    record: Record | None = None
    """Of a buffer of structs."""
    tensor_map: TensorMap | None = None

    @property
    def is_data(self) -> bool:
        """Whether it has values of its own, and doesn't merely lead to others."""
        return self.kind not in ("struct", "tensor_map")


@dataclass(frozen=True)
class Launch:
    cubin: bytes
    relocatable: bool
    symbol: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    smem: int
    arguments: tuple[Argument, ...]
    cluster: tuple[int, ...] = ()
    own_cluster: tuple[int, ...] = ()
    """The one that the kernel was compiled for."""
    is_cooperative: bool = False


@dataclass(frozen=True)
class PythonCall:
    function: PythonFunction
    arguments: tuple[Argument, ...]


Call = Launch | PythonCall


@dataclass(frozen=True)
class Trial:
    """Verify a candidate, and time it if it is right."""

    candidate: Call
    reference: Call
    rtol: float
    atol: float
    samples: int
    hopeless_ms: float
    """One that takes longer than this gets fewer samples."""


@dataclass(frozen=True)
class Busy:
    """Sent before each step that may never end, so that a hang or a crash can be laid at the right door."""

    is_candidate: bool
    is_python: bool
    expected_seconds: float = 0


@dataclass(frozen=True)
class Timed:
    times_ms: tuple[float, ...]
    max_error: float
    uncompared: tuple[str, ...] = ()
    """The buffers that start with known values, and that the reference doesn't take."""


@dataclass(frozen=True)
class Failed:
    reason: str
    is_candidate: bool
    """If not, no candidate of this row can be judged."""
    is_fatal: bool = False
    """The worker's context is lost, and the worker ends."""
