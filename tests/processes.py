"""Running code in a fresh interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def python(*arguments, **environment):
    """Return what Python prints, or fail with it."""
    run = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout.strip()


def script(code, **environment):
    return python("-c", "import numpy as np, fastreg\n" + textwrap.dedent(code), **environment)
