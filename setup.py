"""What pyproject.toml cannot hold: the cffi module, and the C sources for `get_include`."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithSources(build_py):
    """Also copy the headers and sources into the package."""

    def run(self):
        """Build."""
        super().run()
        folder = Path(self.build_lib, "fastreg", "include")
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(
            "csrc", folder, ignore=lambda _, names: [n for n in names if n[-2:] not in (".c", ".h")]
        )


setup(cffi_modules=["csrc/build_binding.py:builder"], cmdclass={"build_py": BuildWithSources})
