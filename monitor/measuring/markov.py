"""The part of `bsimon score` that judges a labelling as a Markov model."""

from collections.abc import Sequence
from itertools import compress

from bsimon.core.chapman_kolmogorov import MULTIPLES
from bsimon.core.lags import AtLag, scan_lags
from bsimon.core.markov import Trajectory
from bsimon.core.vamp import vamp2
from bsimon.monitor.measuring import Result

_MOST_TIMESCALES = 10


def judge(walk: Trajectory, labels: list[str], lag: int, lags: Sequence[int], dimension: int) -> Result:
    scan, vamp = scan_lags(walk, lag, lags), vamp2(walk, lag, dimension)
    (chosen,) = (each for each in scan if each.lag == lag)
    test = chosen.test
    curves = zip(
        test.sets, test.predicted.tolist(), test.estimated.tolist(), test.errors.tolist(), strict=True
    )
    return {
        "vamp2": vamp.score,
        "vamp2_held_out": vamp.held_out,
        "vamp2_dimension": dimension,
        "chapman_kolmogorov": {
            **_verdict(chosen),
            "lags": [multiple * lag for multiple in MULTIPLES],
            "sets": [
                {
                    "states": list(compress(labels, members)),
                    "predicted": predicted,
                    "estimated": estimated,
                    "errors": errors,
                }
                for members, predicted, estimated, errors in curves
            ],
        },
        "lags": [
            {
                "lag": each.lag,
                "implied_timescales": each.timescales[:_MOST_TIMESCALES].tolist(),
                "chapman_kolmogorov": _verdict(each),
            }
            for each in scan
        ],
        "markov_lag": next((each.lag for each in scan if _is_usable(each)), None),
    }


def _verdict(at: AtLag) -> Result:
    return {"passes": at.test.passes, "deviation": at.test.deviation, "p_value": at.test.p_value}


def _is_usable(at: AtLag) -> bool:
    """At a lag that outlasts every process, any labels pass."""
    return bool(at.test.passes and at.timescales.max(initial=0) > at.lag)
