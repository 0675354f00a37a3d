"""Linear algebra. Each function is also directly in `ops`."""

from layerkit.ops.control import jvp
from layerkit.ops.linalg.decompositions import cholesky, eig, eigh, lstsq, lu_factor, matrix_rank, norm, pinv, qr, svd
from layerkit.ops.linalg.solving import cholesky_inverse, det, inv, matrix_power, solve, solve_triangular

__all__ = ["solve", "solve_triangular", "inv", "cholesky_inverse", "det", "matrix_power", "lstsq", "pinv"]
__all__ += ["cholesky", "qr", "eig", "eigh", "lu_factor", "svd", "matrix_rank", "norm", "jvp"]
