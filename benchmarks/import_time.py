"""Times `import layerkit` against `import numpy`, each in new processes, and fails at 3 times as long."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

RUNS, LIMIT = 11, 3


def seconds(module: str, cache: str) -> float:
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    # An installed package has its bytecode, so the checkout gets it too.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
    return float(
        subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[1], env=environment)
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        pairs = [(seconds("numpy", cache), seconds("layerkit", cache)) for _ in range(RUNS)]
    numpy, layerkit = (sorted(times)[RUNS // 2] for times in zip(*pairs, strict=True))
    print(f"numpy {numpy * 1e3:.0f} ms, layerkit {layerkit * 1e3:.0f} ms: {layerkit / numpy:.2f} times as long")
    sys.exit(layerkit >= LIMIT * numpy)


if __name__ == "__main__":
    main()
