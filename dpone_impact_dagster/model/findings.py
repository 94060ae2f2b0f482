from msgspec import Struct


class Finding(Struct, frozen=True, order=True):
    """A blocker or a warning: a stable code for programs, and a sentence for people."""

    code: str
    message: str
