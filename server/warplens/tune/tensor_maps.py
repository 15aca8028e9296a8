"""What the driver demands of a tensor map, so that a plan with no GPU tells it, and by name."""

from warplens.source.tuning.expressions import Names
from warplens.source.tuning.lines import Tiling
from warplens.source.tuning.types import Element
from warplens.structs import replace
from warplens.tune.worker.messages import Argument, TensorMap

MAP_BYTES = 128
_MOST_DIMENSIONS, _MOST_EXTENT, _GRAIN = 5, 256, 16


def read_map(tiling: Tiling, names: Names) -> TensorMap:
    """Raises ValueError."""
    box, swizzle, l2 = tiling.box.whole_numbers(names, least=1), tiling.swizzle.number(names), tiling.l2.number(names)
    if swizzle not in (0, 32, 64, 128):
        raise ValueError(f"swizzle is 0, 32, 64 or 128 bytes, and not {swizzle}")
    if l2 not in (0, 64, 128, 256):
        raise ValueError(f"l2 is 0, 64, 128 or 256 bytes, and not {l2}")
    return TensorMap(tiling.buffer, box, int(swizzle), int(l2))


def check_map(argument: Argument, buffer: Argument, lanes: int) -> Argument:
    """With its box in scalars, of which an item of the buffer has `lanes`. Raises ValueError."""
    wanted = argument.tensor_map
    assert wanted
    box, size = (*wanted.box[:-1], wanted.box[-1] * lanes), Element(buffer.scalar or "u8").bytes
    shape, row = buffer.shape[: -1 if lanes > 1 else None], box[-1] * size
    if len(box) > _MOST_DIMENSIONS or max(box) > _MOST_EXTENT:
        raise ValueError(f"a box has at most {_MOST_DIMENSIONS} dimensions of at most {_MOST_EXTENT}, and not {box}")
    if row % _GRAIN or row > (wanted.swizzle or row):
        most = f", and at most the swizzle's {wanted.swizzle}" * bool(wanted.swizzle)
        raise ValueError(f"a row of the box is {row} bytes; it must be a multiple of {_GRAIN}{most}")
    if not buffer.maker:  # Whose shape only the worker sees.
        if len(shape) != len(box):
            raise ValueError(f"the box has {len(box)} dimension(s), and '{buffer.name}' has the shape {shape}")
        if len(shape) > 1 and (stride := shape[-1] * lanes * size) % _GRAIN:
            raise ValueError(f"a row of '{buffer.name}' is {stride} bytes; it must be a multiple of {_GRAIN}")
    return replace(argument, tensor_map=replace(wanted, box=box))
