"""Which algorithms are chosen, what is kept and freed, and what becomes of cuDNN's refusals."""

import gc
import threading

import cupy
import pytest

from layerkit import backend
from layerkit.backend.cudnn import algorithms, conv, descriptors
from layerkit.backend.geometry import Axis, ConvSpec
from tests.gpu.helpers import compare_kernel, normal
from tests.gpu.simulator import cudnn

pytestmark = pytest.mark.gpu
SPEC = ConvSpec((Axis(6, 3), Axis(5, 2)), 3, 4)


@pytest.fixture(autouse=True)
def _checked_but_unplanned(first_use):
    backend.engines()
    cudnn.convolutions.clear()


def convolve():
    return compare_kernel("conv", SPEC, normal(2, *SPEC.input_shape), normal(*SPEC.kernel_shape))


def test_a_wrong_filter_layout_gives_wrong_numbers(monkeypatch):
    assert convolve().engine == "cudnn"
    monkeypatch.setattr(conv, "_filters", lambda spec, kernel: descriptors.packed(kernel))
    with pytest.raises(AssertionError, match="Mismatched elements"):
        convolve()


def test_the_choice_is_deterministic_true_float32_and_within_the_cap():
    convolve()
    assert cudnn.convolutions == [(1, cudnn.FMA_MATH)]


def test_a_lower_cap_picks_an_algorithm_that_needs_less(monkeypatch):
    monkeypatch.setattr(algorithms, "MAX_WORKSPACE_BYTES", 4095)
    convolve()
    assert cudnn.convolutions == [(2, cudnn.FMA_MATH)]


def test_tf32_is_a_switch(monkeypatch):
    monkeypatch.setenv("LAYERKIT_TF32", "1")
    convolve()
    assert cudnn.convolutions == [(1, cudnn.ALLOW_CONVERSION)]
    monkeypatch.setenv("LAYERKIT_TF32", "yes")
    with pytest.raises(ValueError, match="LAYERKIT_TF32 must be 0 or 1"):
        convolve()


def test_autotuning_takes_the_fastest_deterministic_algorithm():
    with backend.autotune(include="cudnn"):
        convolve()
    assert cudnn.convolutions == [(2, cudnn.FMA_MATH)]


def test_descriptors_and_choices_are_cached(replace_cudnn):
    convolve()
    for name in ("cudnnCreateTensorDescriptor", "cudnnCreate", "cudnnGetConvolutionForwardAlgorithm_v7"):
        replace_cudnn(name, lambda *_: cudnn.EXECUTION_FAILED)
    assert convolve().engine == "cudnn"


def test_a_refused_algorithm_gives_way_to_the_next(replace_cudnn):
    replace_cudnn("cudnnConvolutionForward", lambda usual, *given: 3002 if given[7] == 1 else usual(*given))
    assert convolve().engine == "cudnn"
    assert cudnn.convolutions == [(2, cudnn.FMA_MATH)]


def test_not_supported_at_run_time_goes_to_matmul_with_the_reason(replace_cudnn):
    replace_cudnn("cudnnConvolutionForward", lambda *_: cudnn.NOT_SUPPORTED)
    call = convolve()
    assert call.engine == "matmul" and "CUDNN_STATUS_NOT_SUPPORTED" in call.passed_over["cudnn"]


def test_a_failed_execution_raises(replace_cudnn):
    replace_cudnn("cudnnConvolutionForward", lambda *_: cudnn.EXECUTION_FAILED)
    with pytest.raises(RuntimeError, match="cudnnConvolutionForward returned CUDNN_STATUS_EXECUTION_FAILED"):
        convolve()


def test_too_many_elements_are_refused_before_a_size_overflows():
    with pytest.raises(backend.Unsupported, match=r"2\*\*31"):
        descriptors.tensor((2**32 + 1, 1, 1, 1))


def test_calls_go_to_cupys_current_stream(replace_cudnn):
    streams = []
    replace_cudnn("cudnnSetStream", lambda usual, handle, stream: streams.append(stream) or 0)
    with cupy.cuda.Stream() as stream:
        convolve()
    assert set(streams) == {stream.ptr} != {0}


def test_a_thread_has_its_own_handle_which_ends_with_it():
    before, during = set(cudnn.handles), set()
    thread = threading.Thread(target=lambda: (convolve(), during.update(cudnn.handles)))
    thread.start()
    thread.join()
    gc.collect()
    assert len(during - before) == 1 and set(cudnn.handles) == before


def test_a_descriptor_is_destroyed_with_its_last_reference(replace_cudnn):
    destroyed = []
    replace_cudnn("cudnnDestroyTensorDescriptor", lambda usual, pointer: destroyed.append(pointer) or usual(pointer))
    pointer = descriptors.tensor.__wrapped__((1, 2, 3, 4))._as_parameter_.value
    assert pointer in destroyed


def test_a_bad_parameter_is_our_fault_and_warns(replace_cudnn):
    replace_cudnn("cudnnConvolutionForward", lambda *_: 2000)
    with pytest.warns(RuntimeWarning, match="CUDNN_STATUS_BAD_PARAM.*a fault in layerkit"):
        assert convolve().engine == "matmul"


def test_a_refusal_of_a_large_batch_is_not_kept_for_small_ones(replace_cudnn):
    def at_most_two(usual, *given):
        return usual(*given) if cudnn._tensor_layout(given[2])[0][0] <= 2 else cudnn.NOT_SUPPORTED

    replace_cudnn("cudnnConvolutionForward", at_most_two)
    large = compare_kernel("conv", SPEC, normal(3, *SPEC.input_shape), normal(*SPEC.kernel_shape))
    assert (large.engine, convolve().engine) == ("matmul", "cudnn")
