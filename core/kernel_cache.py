"""Where compiled kernels are kept.

Numba passes over any folder that it cannot write to. So what was compiled when bsimon was installed would be
lost on a container's read-only root, and on a service that does not own its code.
"""

import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from llvmlite.binding import add_symbol
from numba.core.caching import (
    CompileResultCacheImpl,
    FunctionCache,
    IndexDataCacheFile,
    InTreeCacheLocator,
    NullCache,
)
from numba.core.runtime._nrt_python import c_helpers

from bsimon.core.compiling import providers, watchers


class _ReadOnlyLocator(InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """A folder that can be written to is left to Numba, so that `NUMBA_CACHE_DIR` keeps its meaning."""
        if os.access(self.get_cache_path(), os.W_OK) or not os.access(self.get_cache_path(), os.R_OK):
            raise OSError("not a read-only folder")


class _Files(CompileResultCacheImpl):  # type: ignore[misc]
    def reduce(self, compiled: Any) -> Any:
        """Without the Python globals of what a kernel calls, which only `print` and object mode need.

        To load them would import Numba's array library, and that imports SciPy.
        """
        *parts, _environments = super().reduce(compiled)
        return (*parts, ())


class _ReadOnlyFiles(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_ReadOnlyLocator,)


class _Cache(FunctionCache):  # type: ignore[misc]
    """Each signature has its own index. Two processes that add to one at once can mix up their entries."""

    _impl_class = _Files

    def __init__(self, function: Callable[..., Any], signature: Any) -> None:
        super().__init__(function)
        name = f"{self._impl.filename_base}-{zlib.crc32(str(signature).encode()):08x}"
        self._cache_file = IndexDataCacheFile(self._cache_path, name, self._impl.locator.get_source_stamp())


class _ReadOnlyCache(_Cache):
    _impl_class = _ReadOnlyFiles


@cache
def _link_runtime() -> None:
    """Name the functions of Numba's runtime to LLVM, as `rtsys.initialize` does.

    That also compiles a few, which maps 28 MB of LLVM's code. A cached kernel has its own copy of those.
    """
    for name, address in c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class KernelCache(NullCache):  # type: ignore[misc]
    """Reads what was installed beside the code, then Numba's usual cache. Either may be missing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports the whole compiler, which a compiled kernel does not need.
        _link_runtime()
        if (compiled := self._load(signature, context)) is None:
            for provider in providers:
                provider(self._function)
            if (compiled := self._load(signature, context)) is None:
                for watcher in watchers:
                    watcher()
        return compiled

    def can_save(self) -> bool:
        return self._open(_Cache, ()) is not None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next start some time, and this one nothing.
            if cache := self._open(_Cache, signature):
                cache.save_overload(signature, compiled)

    def _load(self, signature: Any, context: Any) -> Any:
        for kind in (_ReadOnlyCache, _Cache):
            with suppress(OSError):
                cache = self._open(kind, signature)
                if (compiled := cache and cache._load_overload(signature, context)) is not None:
                    return compiled
        return None

    def _open(self, kind: type[_Cache], signature: Any) -> Any:
        try:
            return kind(self._function, signature)
        except RuntimeError:  # No folder will do.
            return None
