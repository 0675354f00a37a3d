"""The benchmark's PyTorch models, on the CPU, so that no time on a GPU is lost to a slip. Nothing is timed."""

import argparse
import runpy

import numpy as np
import pytest

from tests.support import ROOT, require

BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "gpu.py"))


@pytest.mark.parametrize("contestant", ["torch-nhwc", "torch-nchw", "torch-default"])
@pytest.mark.parametrize("shape", [(4, 2), (4, 4, 2), (4, 4, 4, 2)])
def test_pytorch_gets_the_layout_that_is_named(contestant, shape):
    torch, strides = require("torch"), []
    x, y = np.ones((2, *shape), "float32"), np.zeros(2, "int32")
    options = argparse.Namespace(device="cpu", contestant=contestant, tf32=False)
    jobs = BENCHMARK["torch_jobs"](BENCHMARK["Network"](shape, 2, [[3]]), x, y, options)
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda _, given: strides.append(given[0].stride(1))):
        assert np.isfinite(jobs.train()) and jobs.predict().shape == (2, 10)
    assert (strides[0] == 1) == (contestant == "torch-nhwc")
