"""Why a GPU is not used."""


class Unavailable(RuntimeError):
    """A GPU, or a library for it, cannot be used. The message is one line: the cause, then the cure."""


class Faulty(Unavailable):
    """It is there, but failed its check against the CPU."""
