"""The one setting that pyproject.toml cannot hold."""

from setuptools import setup

setup(cffi_modules=["csrc/build_binding.py:builder"])
