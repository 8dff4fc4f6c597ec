"""The decorators that compile kernels."""

import linecache
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.core.registry import CPUDispatcher
from numba.extending import is_jitted

from bsimon.core import compiler, simd
from bsimon.core.compiler import STAND_INS, HelperCompiler, KernelCompiler, SeldomCompiler
from bsimon.core.kernel_cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_TOOLS = zlib.crc32(
    "".join(linecache.getlines(simd.__file__) + linecache.getlines(compiler.__file__)).encode()
)
"""A checksum of what every kernel is made with."""


class _Helper(CPUDispatcher):  # type: ignore[misc]
    """A kernel as other kernels call it. It has no machine code of its own, so Python cannot."""

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        # Or it would be translated anew for each constant that it is given.
        return super().get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def add_overload(self, compiled: Any) -> None:
        self.overloads[compiled.signature.args] = compiled


class _Kernel(CPUDispatcher):  # type: ignore[misc]
    """A kernel as Python calls it."""

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], as_helper: type[HelperCompiler]
    ) -> None:
        self._helper = _Helper(function, {}, options | {"no_cpython_wrapper": True}, as_helper)
        super().__init__(function, {}, options, KernelCompiler)
        self._cache = KernelCache(function)  # All that `enable_caching` does, but with Numba's own class.

    def can_be_cached(self) -> bool:
        return bool(self._cache.can_save())

    @property
    def _numba_type_(self) -> Any:
        return self._helper._numba_type_


def kernel(function: Function) -> Function:
    """Compile a function that creates no arrays. It counts no references, so views and calls are free."""
    return _compile(function, _nrt=False)


def inline(function: Function) -> Function:
    """As `kernel`, for a small function that is called for each row."""
    return _compile(function, _nrt=False, forceinline=True)


def seldom(function: Function) -> Function:
    """As `kernel`, for what is needed only now and then. Its callers share a small copy of it."""
    return _compile(function, SeldomCompiler, _nrt=False)


def also_inline(function: Function) -> Function:
    """Leave a small function to Python, and let kernels call it too."""
    STAND_INS[function, function.__code__.co_argcount] = inline(function)
    return function


def allocating_kernel(function: Function) -> Function:
    """Compile a function that creates arrays."""
    return _compile(function, _nrt=True)


def _compile(
    function: Function, as_helper: type[HelperCompiler] = HelperCompiler, **options: bool
) -> Function:
    # Numba's cache notices a change to a kernel's own file, but not to a kernel or constant that it imports.
    # The cache file is named after the function, so the name carries a checksum of them all.
    visible = function.__globals__.values()
    kernels = [value.py_func.__qualname__ for value in visible if is_jitted(value)]
    kernels += [own.__qualname__ for own, _ in STAND_INS if any(own is value for value in visible)]
    numbers = [value for value in visible if isinstance(value, int | float)]
    source = "".join(linecache.getlines(function.__code__.co_filename))
    function.__qualname__ += f"_{zlib.crc32(repr((source, kernels, numbers, _TOOLS)).encode()):08x}"

    return cast(Function, _Kernel(function, _OPTIONS | options, as_helper))
