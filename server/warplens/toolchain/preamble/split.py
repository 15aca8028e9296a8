"""Make a file's body an include of its preamble, so that the two give the result of one compile."""

from warplens.encoding import to_bytes
from warplens.source.preamble import Preamble
from warplens.toolchain.preamble.fork_server import InDoubt
from warplens.toolchain.preprocessed import line_directive
from warplens.toolchain.unit import Unit

BODY = "warplens-body"
"""The preprocessor takes it for a file beside the source, so its own includes are found as the source's are."""


def wrapper(unit: Unit, preamble: Preamble) -> bytes:
    """The preprocessor's input. A conditional can't span files, so each that is open is closed here."""
    return to_bytes(f'{unit.text[: preamble.end]}#include "{BODY}"\n') + b"#endif\n" * preamble.open_conditionals


def body_of(unit: Unit, preamble: Preamble) -> bytes:
    """It goes on where the preamble ends."""
    place = line_directive(unit.text.count("\n", 0, preamble.end) + 1, str(unit.path))
    return b"#if 1\n" * preamble.open_conditionals + place + to_bytes(unit.text[preamble.end :])


def cut(output: bytes) -> tuple[bytes, bytes]:
    """What the preprocessor wrote before the body, and of it."""
    entered, left = output.find(b'%b" 1\n' % BODY.encode()), output.rfind(b'" 2\n')
    if not 0 <= entered < left:
        raise InDoubt("the body can't be found in the preprocessor's output")
    before, start = output.rfind(b"\n", 0, entered) + 1, output.index(b"\n", entered) + 1
    return output[:before], output[start : output.rfind(b"\n", 0, left) + 1]
