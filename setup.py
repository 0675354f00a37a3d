"""Builds the native engine. It is optional: if it cannot be compiled, the reason is kept, to be reported later."""

import compileall
import os
import subprocess
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

NATIVE = Path("layerkit/backend/native")
# No -march=native and no -ffast-math: each instruction set has a file of its own, and NaN must stay NaN.
FLAGS = ["-std=gnu11", "-O2", "-g0", "-ffp-contract=fast", "-fno-math-errno", "-fno-strict-aliasing", "-pthread"]
FLAGS += ["-fvisibility=hidden", "-fno-wrapv", "-Wno-psabi"]
# Free-threaded Python has no limited API. It turns the GIL on for this module, whose memory pool relies on that.
LIMITED_API = not sysconfig.get_config_var("Py_GIL_DISABLED")


class OptionalBuild(build_ext):
    def build_extension(self, extension: Extension) -> None:
        compile_all = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return [objects[0] for objects in pool.map(lambda source: compile_all([source], **options), sources)]

        self.compiler.compile = compile_in_parallel
        try:
            super().build_extension(extension)
        except Exception as error:  # which holds only the command line
            raise RuntimeError(self.first_error(extension) or error) from None

    def first_error(self, extension: Extension) -> str | None:
        command = [*self.compiler.compiler_so, *extension.extra_compile_args, "-fsyntax-only", *extension.sources]
        command += [f"-I{folder}" for folder in self.compiler.include_dirs]
        try:
            done = subprocess.run(command, env=os.environ | {"LC_ALL": "C"}, capture_output=True, errors="replace")
        except OSError as error:
            return f"the compiler {command[0]} cannot be run: {error.strerror}"
        lines = done.stderr.splitlines() if done.returncode else []
        return next((line for line in lines if "error" in line), lines[0] if lines else None)

    def run(self) -> None:
        record = (Path() if self.inplace else Path(self.build_lib)) / NATIVE / "build_error.txt"
        try:
            super().run()
            record.unlink(missing_ok=True)
        except Exception as error:  # a missing compiler shows as any of several errors
            self.warn(f"The native engine could not be built, so layerkit will be slower: {error}")
            self.extensions = []
            record.parent.mkdir(parents=True, exist_ok=True)
            record.write_text(" ".join(str(error).split())[-300:], "utf-8")
        if self.inplace:  # as pip does for a wheel; where Python may not cache bytecode, each import would compile it
            compileall.compile_dir("layerkit", quiet=1)


setup(
    ext_modules=[
        Extension(
            "layerkit.backend.native._kernels",
            sorted(map(str, NATIVE.glob("csrc/*.c"))),
            depends=sorted(map(str, NATIVE.glob("csrc/*.h"))),
            extra_compile_args=FLAGS + os.environ.get("LAYERKIT_CFLAGS", "").split(),
            extra_link_args=["-pthread"],
            libraries=["m"],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] * LIMITED_API,
            py_limited_api=LIMITED_API,
        )
    ],
    cmdclass={"build_ext": OptionalBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED_API else {},
)
