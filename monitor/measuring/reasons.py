"""Why a measure of a table has no value."""

import numpy as np

from bsimon.core.window import RegimeSummary


def why_undefined(measure: str, regimes: RegimeSummary, has_volumes: bool) -> str:
    counts = regimes.counts[regimes.counts > 0]
    of_volumes = measure in ("bsi", "bsi_radius")
    if measure in ("nmi", "ari"):
        return "no row has both a label and a true one"
    if of_volumes and has_volumes:
        return "every state's volume is 0"
    if not len(regimes.working):
        return "labels alone have no geometry" + ("; --volumes can supply it" if of_volumes else "")
    if not regimes.working.any():
        return "no feature varies"
    if len(counts) < 2 and not of_volumes:
        return "there is only one regime"
    if counts.max() == 1:
        return "each regime has only one row"
    if not np.any(regimes.singular_values > 0):
        return "no feature varies within a regime"
    if of_volumes:
        return "no regime has a volume: each is flat or has too few rows; --components keeps fewer directions"
    return "no two regimes lie apart"
