"""The decorators that compile kernels."""

import linecache
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba.core.registry import CPUDispatcher
from numba.extending import is_jitted, register_jitable

from bsimon.core.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """Other kernels call a twin that cannot unpack Python's arguments. That spares a third of compiling."""

    for_kernels: CPUDispatcher

    @property
    def _numba_type_(self) -> Any:
        return self.for_kernels._numba_type_


def kernel(function: Function) -> Function:
    """Compile a function that creates no arrays. It counts no references, so views and calls are free."""
    return _compile(function, _nrt=False)


def inline(function: Function) -> Function:
    """As `kernel`, for a small function that is called for each row."""
    return _compile(function, _nrt=False, forceinline=True)


def also_inline(function: Function) -> Function:
    """Leave a small function to Python, and let kernels call it too. Their cache misses a change to it."""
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

    jit = partial(numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    compiled = jit()
    compiled.__class__, compiled.for_kernels = _Kernel, jit(no_cpython_wrapper=True)
    compiled._cache = KernelCache(function)  # All that `enable_caching` does, but with Numba's own class.
    return cast(Function, compiled)
