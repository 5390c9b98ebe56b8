"""What pyproject.toml cannot hold: the cffi module, the built kernels, and the C sources."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext

KERNELS = os.environ.get("FASTREG_BUILD_KERNELS", "").strip().lower() or "host"
if KERNELS not in ("host", "all", "none"):
    sys.exit(f"FASTREG_BUILD_KERNELS is {KERNELS!r}. Set it to 'host', 'all' or 'none'.")


class BuildWithKernels(build_ext):
    """Also fill the folders ``fastreg/include`` and ``fastreg/lib`` beside the extension."""

    def run(self):
        """Build."""
        super().run()
        # The extension goes into the wheel or, in an editable install, into the clone.
        root = Path(self.get_ext_fullpath("_fastreg_c")).resolve().parent
        include, lib = root / "fastreg" / "include", root / "fastreg" / "lib"
        for folder in (include, lib):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
        for path in Path("csrc").rglob("*.[ch]"):  # One folder, so that users can compile *.c.
            if "tests" not in path.parts:
                shutil.copyfile(path, include / path.name)
        if KERNELS != "none" and os.name == "posix":
            self.build_kernels(root, lib)

    def build_kernels(self, root, lib):
        """Compile the Numba kernels, in a process that can import the new extension."""
        search_path = os.pathsep.join([str(Path.cwd()), str(root), *sys.path])
        command = [sys.executable, "-B", "-m", "fastreg._backends.cpu.building", lib, KERNELS]
        if subprocess.run(command, env={**os.environ, "PYTHONPATH": search_path}).returncode:
            sys.exit("The kernels did not build. Set FASTREG_BUILD_KERNELS=none to use the JIT.")


setup(
    cffi_modules=["csrc/build_binding.py:builder"],
    cmdclass={"build_ext": BuildWithKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},  # One wheel serves later Pythons too.
)
