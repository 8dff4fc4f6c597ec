"""Where compiled kernels are kept.

Numba passes over any folder that it cannot write to. So what was compiled when bsimon was installed would be
lost on a container's read-only root, and on a service that does not own its code.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core.caching import CompileResultCacheImpl, FunctionCache, InTreeCacheLocator, NullCache
from numba.core.runtime import rtsys

from bsimon.core.compiling import watchers


class _ReadOnlyLocator(InTreeCacheLocator):  # type: ignore[misc]
    def ensure_cache_path(self) -> None:
        """A folder that can be written to is left to Numba, so that `NUMBA_CACHE_DIR` keeps its meaning."""
        if os.access(self.get_cache_path(), os.W_OK) or not os.access(self.get_cache_path(), os.R_OK):
            raise OSError("not a read-only folder")


class _ReadOnlyFiles(CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_ReadOnlyLocator,)


class _ReadOnlyCache(FunctionCache):  # type: ignore[misc]
    _impl_class = _ReadOnlyFiles


class KernelCache(NullCache):  # type: ignore[misc]
    """Reads what was installed beside the code, then Numba's usual cache. Either may be missing."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._installed, self._own = _open(_ReadOnlyCache, function), _open(FunctionCache, function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own method first imports the whole compiler, which a compiled kernel does not need.
        rtsys.initialize(context)
        for cache in (self._installed, self._own):
            with suppress(OSError):
                if (compiled := cache and cache._load_overload(signature, context)) is not None:
                    return compiled
        for watcher in watchers:
            watcher()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk costs the next start some time, and this one nothing.
            if self._own:
                self._own.save_overload(signature, compiled)


def _open(kind: Any, function: Callable[..., Any]) -> Any:
    try:
        return kind(function)
    except RuntimeError:  # No folder will do.
        return None
