"""Packages that only some calls need."""

import importlib
from typing import Any


def import_optional(module: str, needed_by: str) -> Any:
    """Import a module, or say what needs it and how to get it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0].replace("sklearn", "scikit-learn")
        raise ImportError(f"{needed_by} needs {package}. Run: pip install {package}") from error
