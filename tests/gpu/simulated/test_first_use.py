"""A fault in an engine costs speed, and never a wrong number."""

import numpy as np
import pytest

from layerkit import backend
from layerkit.backend import devices, dispatch, verification
from layerkit.backend.cudnn import binding, conv, descriptors
from layerkit.backend.geometry import Axis, ConvSpec
from layerkit.cli import main
from tests.gpu.helpers import compare_kernel, normal
from tests.gpu.simulator import cudnn, device

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("first_use"), pytest.mark.filterwarnings("error")]
SPEC = ConvSpec((Axis(6, 3), Axis(5, 2)), 3, 4)


def convolve():
    return compare_kernel("conv", SPEC, normal(2, *SPEC.input_shape), normal(*SPEC.kernel_shape))


def test_check_reports_a_sound_gpu(capsys):
    backend.set_device("gpu")
    assert main(["check"]) == 0
    output = capsys.readouterr().out
    assert "gpu:0 is in use" in output and "gpu:1   Simulated GPU" in output and "cuDNN 9." in output
    assert output.count("cases on gpu:0 agree\n") == 3


def test_a_wrong_engine_is_set_aside(monkeypatch, capsys):
    monkeypatch.setattr(conv, "_filters", lambda spec, kernel: descriptors.packed(kernel))
    with pytest.warns(RuntimeWarning, match=r"cudnn failed its check on gpu:0: conv .* where the CPU gives") as warned:
        calls = convolve(), convolve()
    assert len(warned) == 1
    assert all(call.engine == "matmul" and "failed its check" in call.passed_over["cudnn"] for call in calls)
    with pytest.raises(RuntimeError, match="failed its check"):
        backend.use("cudnn")
    assert main(["check"]) == 1
    assert "cudnn   FAILED" in capsys.readouterr().out


@pytest.mark.parametrize("engine", ["cudnn", "cuda"])
def test_the_check_covers_every_kernel(engine, monkeypatch):
    backend.engines()
    for name, kernel in dispatch.kernels_of(engine).items():
        with monkeypatch.context() as patch:
            patch.setitem(dispatch.kernels_of(engine), name, kernel._replace(function=lambda *_: None))
            with pytest.raises(verification.Faulty, match=rf": {name} \("):
                verification.verify(engine, devices.namespace(), 0)


def test_an_engine_that_cannot_start_is_set_aside(replace_cudnn):
    replace_cudnn("cudnnSetStream", lambda *_: 1001)
    with pytest.warns(RuntimeWarning, match="CUDNN_STATUS_NOT_INITIALIZED"):
        assert convolve().engine == "matmul"


def test_another_convention_costs_only_that_kernel(replace_cudnn, capsys):
    def without_nan(usual, *given):
        status, y = usual(*given), cudnn._tensor(*given[-2:])
        y[np.isnan(y)] = 0
        return status

    replace_cudnn("cudnnSoftmaxForward", without_nan)
    call = compare_kernel("softmax", None, np.where(normal(6, 5) > 1, np.nan, 0).astype("f"))
    assert call.engine == "matmul" and "where the CPU gives nan" in call.passed_over["cudnn"]
    assert convolve().engine == "cudnn"
    assert main(["check"]) == 0
    assert "leaves softmax to the next engine" in capsys.readouterr().out


@pytest.mark.parametrize(("capability", "cure"), [((9, 0), "one version of CUDA"), ((7, 0), "nvidia-cudnn-cu12<9.11")])
def test_refusing_the_plain_convolution_fails_the_check(capability, cure, replace_cudnn, monkeypatch, capsys):
    monkeypatch.setattr(device, "capability", capability)
    replace_cudnn("cudnnConvolutionForward", lambda *_: cudnn.NOT_SUPPORTED)
    assert main(["check"]) == 1
    output = capsys.readouterr().out
    assert "FAILED: cudnn failed its check on gpu:0: it refused conv (two dimensions)" in output and cure in output


def test_other_refusals_are_listed(replace_cudnn, capsys):
    replace_cudnn("cudnnConvolutionBackwardData", lambda *_: cudnn.NOT_SUPPORTED)
    assert main(["check"]) == 0
    assert "refused conv_input_gradient (groups): cudnnConvolutionBackwardData returned" in capsys.readouterr().out


def test_without_cudnn_the_gpu_is_still_used_in_silence(monkeypatch, tmp_path):
    monkeypatch.setattr(binding, "_places", lambda: [str(tmp_path / "libcudnn.so.9")])
    monkeypatch.setattr(binding, "library", binding.library.__wrapped__)
    call = convolve()
    assert call.engine == "matmul" and "cuDNN 9 is not installed" in call.passed_over["cudnn"]
    with pytest.raises(RuntimeError, match=r"cuDNN 9 is not installed.*pip install"):
        backend.use("cudnn")


def test_a_gpu_that_computes_wrongly_is_left_for_the_cpu(monkeypatch, capsys):
    monkeypatch.setattr(device, "computes", False)
    with pytest.raises(RuntimeError, match="asked for 'gpu', but matmul failed its check"):
        backend.set_device("gpu")
    with pytest.warns(RuntimeWarning, match="Running on the CPU, because matmul failed its check"):
        backend.set_device(None)
    assert devices.device() == "cpu"
    assert main(["check"]) == 1
    assert "matmul  FAILED" in capsys.readouterr().out
    monkeypatch.undo()


def test_windows_is_not_told_to_install_cudnn(monkeypatch):
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(RuntimeError, match="on Linux only"):
        binding.library.__wrapped__()
