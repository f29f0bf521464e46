"""Numba decorators whose on-disk cache is invalidated by any change to the simulator's source.

Numba keys a function's cache on the file that defines it, although it also compiles in constants and functions from
other files. The key used here is a hash of every file that a kernel may depend on.
"""

import contextlib
import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile

DEPENDENCY_PATTERNS = ("jit.py", "vectors.py", "forming/*.py")
# "nnan" and "ninf" are omitted, so that NaN propagates and divergence can be detected.
FAST_MATH_FLAGS = {"contract", "arcp", "nsz"}


@cache
def _hash_sources(source_file: str) -> str:
    package_directory = Path(__file__).parent
    dependencies = [path for pattern in DEPENDENCY_PATTERNS for path in sorted(package_directory.glob(pattern))]
    digest = hashlib.sha256()
    for path in (Path(source_file), *dependencies):
        digest.update(path.read_bytes())
    return digest.hexdigest()


class _SourceKeyedCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        key = _hash_sources(inspect.getfile(function))
        self._cache_file = IndexDataCacheFile(self.cache_path, self._impl.filename_base, key)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # if the disk is full, the next process compiles again
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that Python calls, or that allocates arrays."""
    compiled: Any = numba.njit(error_model="numpy", fastmath=FAST_MATH_FLAGS)(function)
    with contextlib.suppress(RuntimeError, OSError):  # without a writable cache directory, each process compiles
        compiled._cache = _SourceKeyedCache(function)
    return cast(F, compiled)


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that is inlined into the kernels that call it.

    It must not allocate. Reference counting is disabled, because it would cost more than the function's body.
    """
    options: dict[str, Any] = {"_nrt": False, "forceinline": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", fastmath=FAST_MATH_FLAGS | {"reassoc"}, **options)(function))
