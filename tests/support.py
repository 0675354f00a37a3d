"""What tests need from outside the project. A user without it gets a skip; CI, if it could have it, a failure."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent


def _missing(reason):
    if os.environ.get("LAYERKIT_TEST_EVERYTHING"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def posix_only(reason):
    return pytest.mark.skipif(os.name != "posix", reason=reason)


def require(module):
    """Imports a peer or an optional dependency. Keras runs on JAX."""
    os.environ.setdefault("KERAS_BACKEND", "jax")
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    try:
        return importlib.import_module(module)
    except ImportError:
        _missing(f"needs {module}, which is not installed")


def shared(relative_path):
    """The path of a recording or data set in the `shared` folder beside the checkout."""
    path = ROOT.parent / "shared" / relative_path
    if not (ROOT.parent / "shared").exists():
        pytest.skip("needs the folder shared beside the checkout", allow_module_level=True)
    if not path.exists():
        _missing(f"needs shared/{relative_path} beside the checkout")
    return path


def require_program(name):
    if shutil.which(name) is None:
        _missing(f"needs the program {name}, which is not installed")


def require_fashion_mnist():
    """Tests download nothing, so they need Debian's copy."""
    from layerkit.datasets.fashion_mnist import _DEBIAN_FOLDER

    if not _DEBIAN_FOLDER.exists():
        _missing("needs Debian's package dataset-fashion-mnist")
