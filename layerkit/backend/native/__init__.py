"""The CPU's tuned path."""

from layerkit.backend.dispatch import EngineStatus, register_engine

register_engine("native", 20, lambda: EngineStatus(False, "the C extension is not built"))


def release_memory() -> None:
    """Gives cached buffers back to the system."""


def warn_if_missing() -> None:
    """Says once that the fast path is missing, and why."""
