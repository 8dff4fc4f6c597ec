"""Follows an incident from row to row: it opens, is proven, and calms down. `incidents` says what is told."""

from bsimon.core.arrays import Ints, Singles
from bsimon.core.drift import detector as at
from bsimon.core.drift.bounds import Bounds
from bsimon.core.drift.charts import EVERY, SPANS, WORST, latch, rate
from bsimon.core.drift.detector import Streams, charts_of
from bsimon.core.drift.policy import LEAST_PATIENCE, Policy
from bsimon.core.jit import inline, kernel
from bsimon.core.simd import WIDE, largest, load, maximum

NOTHING, REVIEW, RECOVERED, WAITED, CHANGES = range(5)
"""What is to be decided."""
_WAIT_FOR_MODE = 2
"""An incident waits for its modes to come again for at most this multiple of its own length."""
_SETTLED_IN = 3
"""Rows after which the averages have left the last mode behind."""


@inline
def _open(progress: Ints, policy: Policy, time: int) -> None:
    age = progress[at.AGE]
    progress[at.OPEN], progress[at.ONSET_AGE], progress[at.ONSET_TIME] = 1, age, time
    # An incident that comes back soon was not over, so the next calm must outlast that lull.
    lull, patience = age - progress[at.ENDED_AGE], progress[at.PATIENCE]
    is_relapse = lull < policy.tuning.relapse * patience
    progress[at.PATIENCE] = (
        min(2 * (lull + patience), policy.most_patience) if is_relapse else policy.patience
    )


@inline
def _prove(stream: Streams, policy: Policy, held: float, first_sure: int) -> float:
    """How much of its proof the incident has. The nearer a sensor is to its limit, the longer it must stay.

    The lanes from `first_sure` on have gathered evidence of their own, over rows or over sensors.
    """
    proof = stream.figures[at.PROOF]
    if proof < 1:
        proof = max(proof + (held - policy.tuning.hold) / policy.proof, 0.0)
        for lane in range(first_sure, stream.lanes.shape[1], WIDE):
            proof = max(proof, largest(load(stream.lanes, (WORST, lane))))
        stream.figures[at.PROOF] = proof
    return float(proof)


@inline
def _is_over(stream: Streams, policy: Policy) -> bool:
    """Count a calm row."""
    progress, mode, shown = stream.progress, stream.progress[at.MODE], stream.modes[at.BAD]
    length, since = progress[at.BAD_AGE] - progress[at.ONSET_AGE], progress[at.AGE] - progress[at.BAD_AGE]
    patience = progress[at.PATIENCE]
    if patience <= policy.patience:
        patience = min(patience, LEAST_PATIENCE + length // 2)
    # A fault may show in some modes only, and then calm in the others says little.
    progress[at.CALM] += mode < 0 or shown[mode] or not shown.any()
    wait = min(policy.absence, _WAIT_FOR_MODE * length)
    return bool(since > 0 and (progress[at.CALM] >= patience or since >= patience + wait))


@inline
def _note_mode(stream: Streams, ratios: Singles, hold: float) -> None:
    """The long averages hold rows of other modes too, so they do not show that the fault is in this one."""
    progress, mode = stream.progress, stream.progress[at.MODE]
    if (
        mode >= 0
        and progress[at.AGE] - progress[at.MODE_AGE] > _SETTLED_IN
        and not stream.modes[at.BAD, mode]
    ):
        for lane in range(0, ratios.shape[1], WIDE):
            own = maximum(load(ratios, (0, lane)), load(ratios, (len(ratios) - 1, lane)))
            stream.modes[at.BAD, mode] |= largest(own) >= hold


@kernel
def judge(
    stream: Streams, bounds: Bounds, first_sure: int, policy: Policy, ratios: Singles, time: int
) -> tuple[int, float]:
    """Follow an incident through a row, or open one. Returns what is to be decided, and the row's drift."""
    progress, tuning, charts, scales = stream.progress, policy.tuning, charts_of(stream), len(ratios) - 1
    age, mode = progress[at.AGE], progress[at.MODE]
    rate(charts, scales, mode if stream.modes.shape[1] > 1 else -1, tuning.agreement, ratios)
    drift, held, steady, news = latch(charts, ratios, bounds.counts, bounds.white, tuning.worse)
    if news and not progress[at.OPEN]:
        _open(progress, policy, time)
    if not progress[at.OPEN]:
        return NOTHING, drift
    progress[at.NEWS] |= news
    proof = _prove(stream, policy, held, first_sure)
    if proof < 1:
        drift = min(drift, tuning.hold + (1 - tuning.hold) * proof)

    # A faint fault that has lasted would come and go, so an average that can be trusted holds it for longer.
    lingers = progress[at.BAD_AGE] - progress[at.ONSET_AGE] > SPANS[1] and steady >= tuning.hold / 2
    if held < tuning.hold and not lingers:
        return RECOVERED if _is_over(stream, policy) else NOTHING, drift
    progress[at.BAD_AGE], progress[at.CALM] = age, 0
    _note_mode(stream, ratios, tuning.hold)

    lasted = time - progress[at.ONSET_TIME] if policy.sustain_is_timed else age - progress[at.ONSET_AGE]
    if lasted < policy.sustain or proof < 1:
        return NOTHING, drift
    if held >= 1 and age >= progress[at.QUIET_AGE if progress[at.NEWS] else at.REVIEW_AGE]:
        return REVIEW, drift
    is_due = (time if policy.settle_is_timed else age) >= progress[at.LEG_TIME] > 0
    return WAITED if is_due and age - progress[at.SUMS_AGE] >= EVERY else NOTHING, drift
