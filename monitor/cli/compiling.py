"""Saying why a first run is slow."""

import logging
from itertools import count

from bsimon.core import compiling

_KERNELS_WORTH_A_NOTICE = 4
"""Fewer, for a rare path, are done before anyone wonders."""


def announce_compiling() -> None:
    kernels = count(1)

    def watch() -> None:
        if next(kernels) == _KERNELS_WORTH_A_NOTICE:
            logging.getLogger(__name__).warning(
                "compiling for this machine, which takes up to a minute the first time; "
                "`bsimon warm` does it in advance"
            )

    compiling.watchers[:] = [watch]
