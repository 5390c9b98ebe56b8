"""What pyproject.toml cannot hold: the cffi module, and the C sources for `get_include`."""

import shutil
from pathlib import Path

from setuptools import setup
from setuptools.command.build_ext import build_ext


class BuildWithSources(build_ext):
    """Also copy the headers and sources to one flat folder, so that users can compile ``*.c``."""

    def run(self):
        """Build."""
        super().run()
        # The extension goes into the wheel or, in an editable install, into the clone.
        folder = Path(self.get_ext_fullpath("_fastreg_c")).parent / "fastreg" / "include"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for path in Path("csrc").rglob("*.[ch]"):
            if "tests" not in path.parts:
                shutil.copyfile(path, folder / path.name)


setup(cffi_modules=["csrc/build_binding.py:builder"], cmdclass={"build_ext": BuildWithSources})
