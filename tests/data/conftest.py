import signal

import pytest

from tests.data.helpers import workers


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores Ctrl-C
    yield
    signal.signal(signal.SIGINT, before)
    assert not workers()
