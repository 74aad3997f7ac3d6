"""The one Numba decorator. Importing this loads Numba, so import its users late."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any

from numba import njit


def compile_kernel(
    function: Callable[..., Any] | None = None, /, *, inner: bool = False, **options: Any
) -> Any:
    """Compile `function` on its first call, and cache the result until the package changes.

    An `inner` function can be called only from compiled code, which saves compiling its Python
    wrappers. It is always inlined: as a call it would run other machine code when freshly compiled
    than when loaded from the cache, and round differently. Other `options` go to ``numba.njit``.
    """
    if function is None:
        return partial(compile_kernel, inner=inner, **options)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True} | options
    dispatcher = njit(function, no_cpython_wrapper=inner, forceinline=inner, **options)
    # Numba raises where no cache directory is writable. Each process then compiles for itself.
    with suppress(RuntimeError):
        if not inner and dispatcher is not function:
            dispatcher.enable_caching()
            # Numba's own stamp covers the function's file, but not the files of what it calls.
            # And it is read too late, after types that an upgrade may have renamed.
            dispatcher._cache._cache_file._version += _compute_source_digest()
    return dispatcher


@cache
def _compute_source_digest() -> str:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
