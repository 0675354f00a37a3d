"""Convolution, average pooling, batch normalisation and softmax through NVIDIA's cuDNN 9. It is loaded at first use."""

from layerkit.backend.dispatch import EngineStatus, register_engine

_LACKS = {
    **dict.fromkeys(("max_pool", "max_pool_gradient"), "never gives -inf as a maximum, and pads only evenly"),
    **dict.fromkeys(("patches", "patches_gradient"), "has no patches, and so no unshared weights"),
    **dict.fromkeys(("k_max", "gather_steps", "scatter_steps"), "has no k-max pooling"),
}


def _load() -> str:
    from layerkit.backend.cudnn import binding

    version = binding.library().version
    from layerkit.backend.cudnn import algorithms, conv, normalization, pool  # noqa: F401 (they register kernels)

    return f"cuDNN {version}{', with TF32' * algorithms.allows_tf32()}"


def _status() -> EngineStatus:
    from layerkit.backend.verification import checked_status

    return checked_status("cudnn", _load, _LACKS)


register_engine("cudnn", 30, _status, ("gpu",))
