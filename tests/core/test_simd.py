import re

import numba

from bsimon.core.simd import WIDE, load, maximum, store


def test_a_running_maximum_is_stored_without_a_mask():
    """A masked store is right too, but on AMD's processors the detector then takes a third longer."""

    @numba.njit("void(float32[::1], float32[::1])")
    def note(values, peaks):
        for lane in range(0, len(peaks), WIDE):
            store(peaks, lane, maximum(load(values, lane), load(peaks, lane)))

    [code] = note.inspect_asm().values()
    assert not re.search(r"vmaskmov|\)\s*\{%k", code)
