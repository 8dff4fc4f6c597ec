"""The decorators that compile kernels."""

import linecache
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted, register_jitable

from bsimon.core.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that creates no arrays. It counts no references, so views and calls are free."""
    return _compile(function, _nrt=False)


def inline(function: Function) -> Function:
    """As `kernel`, for a small function that is called for each row."""
    return _compile(function, _nrt=False, forceinline=True)


def also_inline(function: Function) -> Function:
    """Leave a small function to Python, and let the kernels of its own file call it too."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True)(function))


def allocating_kernel(function: Function) -> Function:
    """Compile a function that creates arrays."""
    return _compile(function, _nrt=True)


def _compile(function: Function, **options: bool) -> Function:
    # Numba's cache notices a change to a kernel's own file, but not to a kernel or constant that it imports.
    # The cache file is named after the function, so the name carries a checksum of them all.
    visible = function.__globals__.values()
    kernels = [value.py_func.__qualname__ for value in visible if is_jitted(value)]
    numbers = [value for value in visible if isinstance(value, int | float)]
    source = "".join(linecache.getlines(function.__code__.co_filename))
    function.__qualname__ += f"_{zlib.crc32(repr((source, kernels, numbers)).encode()):08x}"

    compiled = numba.njit(nogil=True, error_model="numpy", **options)(function)
    compiled._cache = KernelCache(function)  # All that `enable_caching` does, but with Numba's own class.
    return cast(Function, compiled)
