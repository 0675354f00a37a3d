import pytest

from layerkit.backend import dispatch, gpus, verification
from layerkit.backend.cudnn import algorithms, binding
from tests.gpu.simulator import cudnn


def _forget():
    verification._statuses.clear()
    verification.reports.clear()
    gpus.open_gpu.cache_clear()
    algorithms._plan.cache_clear()
    dispatch.forget_choices()


@pytest.fixture
def first_use(_on_the_gpu):
    """As if no engine had been checked and no algorithm chosen."""
    _forget()
    yield
    _forget()


@pytest.fixture
def replace_cudnn(monkeypatch):
    """Puts `body(usual, *arguments)` in the place of a cuDNN function."""

    def replace(name, body):
        usual = binding.library().functions[name]
        replacement = cudnn.as_c_function(name, lambda *arguments: body(usual, *arguments))
        monkeypatch.setitem(binding.library().functions, name, replacement)

    return replace
