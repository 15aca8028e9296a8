"""Why a candidate or a reference can't be used."""


class Fault(Exception):
    """The message goes on from the culprit's name: "writes past the end of 'c'"."""
