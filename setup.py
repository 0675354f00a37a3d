"""Builds the native engine. It is optional: if it cannot be compiled, the reason is kept, to be reported later."""

import compileall
import os
import subprocess
import sys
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
# Zig's Clang builds for this target, if there is one. .ci/wheels names it, and the folder with that system's Python's
# include/ and libs/. Windows always has one: MSVC lacks the vector extensions, and MinGW misaligns AVX's values.
WINDOWS_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu", "win32": "x86-windows-gnu"}
TARGET = os.environ.get("LAYERKIT_TARGET") or WINDOWS_TARGETS.get(sysconfig.get_platform(), "")
TARGET_PYTHON = Path(os.environ.get("LAYERKIT_TARGET_PYTHON") or sys.base_prefix)


def first_error(output: str) -> str | None:
    lines = output.splitlines()
    return next((line for line in lines if "error" in line), lines[0] if lines else None)


def zig(*arguments: object) -> None:
    command = [sys.executable, "-m", "ziglang", "cc", "-target", TARGET, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    sys.stderr.write(done.stderr.encode("ascii", "replace").decode())
    if done.returncode:
        raise RuntimeError(first_error(done.stderr) or f"zig ended with status {done.returncode}")


class OptionalBuild(build_ext):
    def get_ext_filename(self, name: str) -> str:
        if TARGET and LIMITED_API:
            return os.path.join(*name.split(".")) + (".pyd" if "windows" in TARGET else ".abi3.so")
        return super().get_ext_filename(name)

    def build_extension(self, extension: Extension) -> None:
        (self.build_by_zig if TARGET else self.build_by_system_compiler)(extension)

    def build_by_zig(self, extension: Extension) -> None:
        flags = [*extension.extra_compile_args, *(f"-D{name}={value}" for name, value in extension.define_macros)]
        flags += ["-fPIC", f"-I{TARGET_PYTHON / 'include'}"]
        libraries = ["-undefined", "dynamic_lookup"] if "macos" in TARGET else []
        if "windows" in TARGET:
            version = "3" if LIMITED_API else f"3{sys.version_info.minor}t"
            libraries = [str(TARGET_PYTHON / "libs" / f"python{version}.lib")]
        output, folder = Path(self.get_ext_fullpath(extension.name)), Path(self.build_temp)
        for each in (output.parent, folder):
            each.mkdir(parents=True, exist_ok=True)
        objects = {source: folder / f"{Path(source).stem}.o" for source in extension.sources}
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(lambda source: zig(*flags, "-c", source, "-o", objects[source]), objects))
        # Linked aside, since Zig leaves an import library beside it.
        zig("-shared", "-O2", "-s", *objects.values(), *libraries, "-o", folder / output.name)
        self.copy_file(str(folder / output.name), str(output))

    def build_by_system_compiler(self, extension: Extension) -> None:
        compile_all = self.compiler.compile

        def compile_in_parallel(sources: list[str], **options: object) -> list[str]:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                return [objects[0] for objects in pool.map(lambda source: compile_all([source], **options), sources)]

        self.compiler.compile = compile_in_parallel
        try:
            super().build_extension(extension)
        except Exception as error:  # which holds only the command line
            raise RuntimeError(self.cause_of_failure(extension) or error) from None

    def cause_of_failure(self, extension: Extension) -> str | None:
        command = [*self.compiler.compiler_so, *extension.extra_compile_args, "-fsyntax-only", *extension.sources]
        command += [f"-I{folder}" for folder in self.compiler.include_dirs]
        try:
            done = subprocess.run(command, env=os.environ | {"LC_ALL": "C"}, capture_output=True, errors="replace")
        except OSError as error:
            return f"the compiler {command[0]} cannot be run: {error.strerror}"
        return first_error(done.stderr) if done.returncode else None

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
            define_macros=[("Py_LIMITED_API", "0x030B0000") if LIMITED_API else ("Py_GIL_DISABLED", "1")],
            py_limited_api=LIMITED_API,
        )
    ],
    cmdclass={"build_ext": OptionalBuild},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if LIMITED_API else {},
)
