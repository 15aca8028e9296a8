"""A plain command as one test, judged by its exit status."""

from .channel import Channel
from .program import Program


def main() -> int:
    channel = Channel()
    name, command = channel.options["name"], channel.options["command"]
    for test in channel.offer([{"id": name, "name": name}]):
        channel.begin(test)
        try:
            program = Program(channel, command)
        except OSError as error:
            channel.report("failed", reason=f"can't run {command[0]}: {error.strerror}")
        else:
            channel.report(**program.outcome(), libraries=program.libraries())
    return 0
