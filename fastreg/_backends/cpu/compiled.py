"""The host's way to the kernels and packers. The first use of a name here loads them.

Look names up where they are used, as in ``compiled.predict``: importing one loads Numba too.
"""

from typing import TYPE_CHECKING, Any

from .target import vector_unit

if TYPE_CHECKING:
    from .kernels.exports import *  # noqa: F403
else:

    def __getattr__(name: str) -> Any:
        if name.startswith("_"):  # Tools that inspect modules ask for such names.
            raise AttributeError(name)
        vector_unit()  # Threads that import Numba by different routes can see it half loaded.
        from .kernels import exports

        globals()[name] = found = getattr(exports, name)
        return found
