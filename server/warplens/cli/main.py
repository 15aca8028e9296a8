"""The program's start and end. It imports next to nothing until Ctrl-C is in hand."""

import atexit
import gc
import io
import os
import signal
import sys
from contextlib import suppress

# Each is a module of this package with `add_arguments(parser)` and `run(options, context) -> int`.
# Only the one asked for is imported: the language server's imports alone outlast a cached check.
SUBCOMMANDS = {
    "check": "check each kernel's directives against the code that nvcc makes",
    "lint": "find what is slow in each kernel, with no directive and no GPU",
    "show": "print a kernel's PTX or SASS beside its source",
    "pin": "write checks that guard each kernel's code as it is today",
    "diff": "show what a change did to every kernel, between revisions or built files",
    "test": "run the project's test suites, with a verdict for each rank",
    "collectives": "test this machine's MPI, gloo or NCCL",
    "tune": "find the fastest configuration that is proven accurate",
    "serve": "speak the Language Server Protocol on standard input and output",
    "doctor": "say which toolchain, GPUs, launchers and flags were found, and where",
}


def spare_the_collector() -> None:
    """An analysis makes many objects and few cycles. At the default rate, looking for those outgrows the work."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # Or the interpreter's exit takes a tenth of a cached check.


def start() -> int:
    """The program. Once the threads and all other exit handlers have ended, it leaves its memory to the kernel."""
    status: list[int] = []
    atexit.register(lambda: status and os._exit(status[0]))
    status.append(main())
    return status[0]


def main(words: list[str] | None = None) -> int:
    spare_the_collector()
    with _Interrupts() as interrupts:
        _open_streams()
        _import_msgspec()
        from warplens.cli import dispatch

        try:
            try:
                options = dispatch.parse(sys.argv[1:] if words is None else words, SUBCOMMANDS)
                interrupts.unwinds = True
                return dispatch.run(options)
            finally:
                interrupts.unwinds = False
                sys.stdout.flush()
        except OSError as error:
            _abandon_output()
            if isinstance(error, BrokenPipeError):
                return 128 + signal.SIGPIPE
            _say(str(error))
            return 2
    _say("interrupted")
    return 128 + signal.SIGINT


class _Interrupts:
    """Ctrl-C and TERM unwind a command once, so that it can clean up. At any other time they end us at once."""

    def __init__(self) -> None:
        self.unwinds = self._came = False

    def __enter__(self) -> "_Interrupts":
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._handle)
        # Python prints and drops an exception that is raised inside a finaliser.
        usual = sys.unraisablehook
        sys.unraisablehook = lambda raised: self._handle() if self._came else usual(raised)
        return self

    def __exit__(self, kind: object, *details: object) -> bool:
        """An import that is interrupted may raise something else in its place."""
        return self._came or kind is KeyboardInterrupt

    def _handle(self, *details: object) -> None:
        if self.unwinds and not self._came:
            self._came = True
            raise KeyboardInterrupt
        _say("interrupted")
        os._exit(128 + signal.SIGINT)  # The reaper ends our children and removes our files.


def _import_msgspec() -> None:
    """Without typing_extensions, which it can do without, and which would be a tenth of all our imports."""
    if "typing_extensions" not in sys.modules:
        sys.modules["typing_extensions"] = None  # type: ignore[assignment]
        try:
            import msgspec  # noqa: F401
        finally:
            del sys.modules["typing_extensions"]


def _open_streams() -> None:
    """A stream that was closed becomes the null device. Otherwise the next file to be opened would take its place."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _abandon_output() -> None:
    """What can't be written would be tried again at exit, with a traceback."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _say(message: str) -> None:
    with suppress(OSError):
        os.write(2, f"warplens: {message}\n".encode(errors="backslashreplace"))
