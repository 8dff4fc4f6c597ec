"""The course of an incident: when it is told, told again, recovers or settles; and the same for a change."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from bsimon.core.arrays import Floats, Singles
from bsimon.core.drift import detector as at
from bsimon.core.drift.changes import (
    BOUND,
    HAS_STEPPED,
    LEAST,
    MOST,
    PLATEAU,
    creeping_episodes,
    recentre,
    settle,
)
from bsimon.core.drift.charts import CENTRE, EPISODE_MEAN, EVERY, WORST
from bsimon.core.drift.detector import MOST_CAUSES, RECENT_ROWS, RECENT_TIMES, Detector, Streams, charts_of
from bsimon.core.drift.diagnosis import diagnose
from bsimon.core.drift.episodes import next_episode, remember_peaks
from bsimon.core.drift.evidence import Evidence, Finding, store_causes, stored_causes
from bsimon.core.drift.experience import Start
from bsimon.core.drift.history import DAY
from bsimon.core.drift.policy import NEVER, Policy
from bsimon.core.drift.signals import ERROR, JUMP, LEVEL
from bsimon.core.results import Cause, Causes, Kind, Reason
from bsimon.core.scaler import Scaler

AlertKind = Literal["drift", "change"]
_DRIFT, _CHANGE = range(2)
PLACES = {"drift": _DRIFT, "change": _CHANGE}
_EPISODES_OWED = 3
_KEPT_OUT = 0.6
"""The share of its limit up to which a brief incident counts as experience."""
_ECHO = 0.25
_CREPT_FURTHER = 2.0
"""A change is told again when it has doubled."""


class News(NamedTuple):
    kind: AlertKind
    reason: Reason | None
    """None if it fires."""
    causes: Causes
    rows: int = 0
    """Since it began."""
    nanoseconds: int = 0


@dataclass(frozen=True)
class Incidents:
    """Most methods take a stream for which the kernel has just stopped, and return what is to be told."""

    detector: Detector
    start: Start
    policy: Policy
    scaler: Scaler
    ignored: tuple[Kind, ...]

    def review(self, stream: Streams, ratios: Singles, time: int) -> list[News]:
        """A lane is new or worse, or the incident is twice as old as at its last review."""
        progress, figures, tuning = stream.progress, stream.figures, self.policy.tuning
        if not progress[at.REVIEW_AGE]:
            self._recentre(stream)
        evidence = Evidence.of_drift(self.detector, self.scaler, stream, ratios, tuning.hold)
        findings, told = self._findings(evidence), stream.told[_DRIFT]
        lasted = evidence.age - int(progress[at.ONSET_AGE])
        is_news = self._is_news(findings, told, tuning.severalfold)
        if lasted <= 2 * tuning.patience and (evidence.is_broad or progress[at.IS_BROAD]):
            # Sensors that move together have one fault between them, which is told once.
            progress[at.IS_BROAD] = 1
            if is_news or progress[at.FIRING]:
                _mark_moved_told(told, evidence)
            is_news &= not progress[at.FIRING]

        # A fault spreads from sensor to sensor at first, so each telling is followed by a longer pause.
        pause = max(self.policy.patience, EVERY) + min(lasted, 4 * tuning.patience) * is_news
        progress[[at.NEWS, at.QUIET_AGE, at.REVIEW_AGE]] = (
            0,
            evidence.age + pause,
            evidence.age + max(lasted, pause),
        )
        worst = float(stream.lanes[WORST].max())
        if is_news or worst > figures[at.WORSE] * tuning.worse or not progress[at.LEG_TIME]:
            figures[at.WORSE] = worst
            self._begin_leg(stream, time, 0)
        # Little is left of it, or it shows only in averages that have already waited for hours.
        plain = ratios[self.detector.bounds.shares == 0].max()
        if plain < max(tuning.subsided * worst, 1):
            self._shorten_wait(stream, time)
        if findings and findings[0].strength >= figures[at.SEVEREST]:
            figures[at.SEVEREST] = findings[0].strength
            store_causes(stream.causes[_DRIFT], findings)
        if not is_news:
            return []
        progress[at.FIRING] = 1
        # A sensor that has only now moved is the news, though an older fault may be larger.
        has_moved = (
            evidence.by_sensor(evidence.out)[[LEVEL, JUMP]].any(axis=0) & (told[:-1] == 0) & told.any()
        )
        findings.sort(
            key=lambda each: not (np.append(has_moved, False)[_place(each)] and each.rows < lasted / 2)
        )
        news = _tell("drift", stream, findings, time, lasted)
        if np.count_nonzero(told) > 1 and progress[at.AGE] < self.policy.youth:
            # It may be a first night or weekend. To tell of each sensor's other ways would be noise.
            told[:-1] = told.max()
        return [news]

    def recover(self, stream: Streams, time: int) -> list[News]:
        progress, lanes = stream.progress, stream.lanes
        out = lanes[WORST] > 0
        # What is left of it must not start another, or move a centre.
        stream.averages[1:, out], stream.highest[:] = lanes[CENTRE, out], 0
        lanes[EPISODE_MEAN, out] = lanes[CENTRE, out]

        episode = (self.start.rows + progress[at.AGE]) / (self.start.episodes + progress[at.EPISODES])
        is_brief = progress[at.BAD_AGE] - progress[at.ONSET_AGE] < self.policy.tuning.brief * episode
        if progress[at.ACKNOWLEDGED]:  # It was real, so its episode is no experience.
            next_episode(stream, self.start, self.detector.bounds, self.policy, time)
        elif is_brief:
            with np.errstate(divide="ignore"):
                low, high = lanes[CENTRE] + np.array([-_KEPT_OUT, _KEPT_OUT])[:, None, None] / stream.gains
            stream.peaks[..., out] = np.clip(stream.peaks, low, high)[..., out]
        return self.end(stream, "recovered", time)

    def end_leg(self, stream: Streams, time: int) -> list[News]:
        """Half of the wait to settle is over. The means over such legs show growth that single rows do
        not."""
        lanes, plateau, legs = stream.lanes, stream.changes[PLATEAU], int(stream.progress[at.LEGS])
        away = np.abs(lanes[EPISODE_MEAN] - lanes[CENTRE])
        away *= (lanes[WORST] > self.policy.tuning.main * lanes[WORST].max()) & (
            self.detector.bounds.counts == 0
        )
        # What has grown before is believed sooner.
        growth = self.policy.tuning.growth / (1 + self._carries_on(stream))
        has_grown = legs > 0 and np.any(
            np.maximum(away - plateau, 0) * stream.gains[:, self.detector.bounds.shares == 0].max(axis=(0, 1))
            > growth
        )
        plateau[:] = np.maximum(plateau, away) if legs else away
        if has_grown or legs != 1:
            # After growth, both legs must pass without more.
            self._begin_leg(stream, time, 2 if has_grown else 1)
            return []
        return self._settle(stream, time)

    def review_change(self, stream: Streams, time: int) -> list[News]:
        """An episode has ended."""
        progress, findings, told = stream.progress, self._changes(stream), stream.told[_CHANGE]
        evidence = Evidence.of_change(self.detector, self.scaler, stream, self.start)
        if progress[at.EPISODES] >= progress[at.CHANGE_OWED] and findings:
            # A sensor that has come back is news again if it leaves.
            stays = np.append(evidence.by_sensor(evidence.out).any(axis=0), True)
            stays[[_place(finding) for finding in findings]] = True
            told *= stays
        if self._is_news(findings, told, _CREPT_FURTHER):
            crept = creeping_episodes(stream.lanes, evidence.out, self.start, self.policy.tuning.follow)
            rows = int(min(crept / max(progress[at.EPISODES], 1), 1) * progress[at.AGE])
            first = findings[0]._replace(rows=max(findings[0].rows, rows))
            return [self._tell_change(stream, [first, *findings[1:]], time)]
        if findings and findings[0].size > told.max() and not _has_eased(stream, findings[0].cause):
            store_causes(stream.causes[_CHANGE], findings)
        if findings or not progress[at.CHANGED] or progress[at.EPISODES] < progress[at.CHANGE_OWED]:
            return []
        return self.end_change(stream, "recovered")

    def end_change(self, stream: Streams, reason: Reason) -> list[News]:
        news = [News("change", reason, stored_causes(stream.causes[_CHANGE]))] * int(
            stream.progress[at.CHANGED]
        )
        stream.progress[[at.CHANGED, at.ACKNOWLEDGED + _CHANGE]] = stream.told[_CHANGE] = 0
        return news

    def revise_change(self, stream: Streams, reason: Reason, time: int) -> list[News]:
        """It has lost some lanes. It is told with the causes that are left, or ends for that `reason`."""
        if not (findings := self._changes(stream)):
            return self.end_change(stream, reason)
        store_causes(stream.causes[_CHANGE], findings)
        return [self._tell_change(stream, findings, time)]

    def inherit(self, stream: Streams, kind: AlertKind, sensors: list[int]) -> None:
        """An alert on these `sensors` stands, and has lost its evidence. It gets some time to show it
        again."""
        stream.told[PLACES[kind], [*sensors, -1]] = np.inf
        if kind == "change":
            stream.progress[[at.CHANGED, at.CHANGE_OWED]] = 1, _EPISODES_OWED
        else:
            stream.progress[[at.OPEN, at.FIRING]] = stream.figures[at.PROOF] = 1
            stream.progress[[at.BAD_AGE, at.PATIENCE]] = self.policy.window, self.policy.patience

    def withdraw(self, stream: Streams, kind: AlertKind) -> None:
        """An alert has been ended from outside. Its incident goes on untold."""
        stream.progress[at.CHANGED if kind == "change" else at.FIRING] = stream.told[PLACES[kind]] = 0
        stream.progress[at.ACKNOWLEDGED + PLACES[kind]] = 0

    def _recentre(self, stream: Streams) -> None:
        """An incident is told against where, within what was accepted, the stream was just before it."""
        if np.any(stream.changes[LEAST] < stream.changes[MOST]):
            levels, onset = stream.averages[1].copy(), stream.progress[at.ONSET_AGE]
            before = np.median(stream.recent[(onset - np.arange(EVERY, 3 * EVERY)) % RECENT_ROWS], axis=0)
            np.copyto(levels[: len(before)], before, where=before == before)
            recentre(charts_of(stream), stream.changes, self.detector.bounds.counts, levels, _ECHO)

    def _findings(self, evidence: Evidence) -> list[Finding]:
        found = diagnose(evidence) if evidence.out.any() else []
        return [finding for finding in found if finding.cause.kind not in self.ignored][:MOST_CAUSES]

    def _changes(self, stream: Streams) -> list[Finding]:
        return self._findings(Evidence.of_change(self.detector, self.scaler, stream, self.start))

    def _is_news(self, findings: list[Finding], told: Floats, growth: float) -> bool:
        """Whether there is a first cause, a further one that is strong enough, or one of such `growth`."""
        if not told.any():
            return bool(findings)
        for finding in findings:
            cause, size = finding.cause, told[_place(finding)]
            if cause.feature is None and finding is not findings[0]:
                continue  # The regimes' order follows the sensors.
            if finding.size >= growth * size if size else finding.strength >= self.policy.tuning.further:
                return True
        return False

    def _tell_change(self, stream: Streams, findings: list[Finding], time: int) -> News:
        if not stream.progress[at.CHANGED] or max(f.size for f in findings) >= stream.told[_CHANGE].max():
            store_causes(stream.causes[_CHANGE], findings)
        stream.progress[at.CHANGED] = 1
        news = _tell("change", stream, findings, time)
        if len(findings) == MOST_CAUSES:  # The sensors that found no room are told of with them.
            evidence, told = (
                Evidence.of_change(self.detector, self.scaler, stream, self.start),
                stream.told[_CHANGE, :-1],
            )
            told[:] = np.maximum(told, evidence.by_sensor(np.abs(evidence.shifts) * evidence.out).max(axis=0))
        return news

    def _begin_leg(self, stream: Streams, time: int, legs: int) -> None:
        progress, policy = stream.progress, self.policy
        # What took hours to get so bad, or carries on from an earlier change, may only be pausing.
        growing = DAY if self._carries_on(stream) else (time - progress[at.ONSET_TIME]) / 2
        wait = min(policy.tuning.settle * DAY + growing, DAY)
        now = time if policy.settle_is_timed else int(progress[at.AGE])
        progress[at.LEG_TIME] = min(now + ((policy.settle or int(wait)) + 1) // 2, NEVER)
        progress[at.LEGS], progress[at.SUMS_AGE] = legs, progress[at.AGE]

    def _carries_on(self, stream: Streams) -> bool:
        """Whether the incident adds to an earlier step."""
        worst = stream.lanes[WORST]
        return bool(
            np.any((stream.changes[HAS_STEPPED] > 0) & (worst > self.policy.tuning.main * worst.max()))
        )

    def _shorten_wait(self, stream: Streams, time: int) -> None:
        """Growth no longer counts either."""
        progress, due = stream.progress, time + self.policy.short_wait
        if due < progress[at.LEG_TIME]:
            progress[[at.LEGS, at.LEG_TIME, at.SUMS_AGE]] = 1, due, progress[at.AGE]
            stream.changes[PLATEAU] = np.inf

    def _settle(self, stream: Streams, time: int) -> list[News]:
        """The incident has stopped getting worse. It goes on as a change, and the next is seen against it."""
        layout, chosen = self.detector.layout, stream.lanes[WORST] > 0
        # A jump is over once the level has taken it on.
        jumps = slice(layout.lanes[JUMP], layout.lanes[JUMP + 1])
        chosen[: layout.lanes[LEVEL + 1]] |= chosen[jumps]
        chosen[jumps] = stream.averages[:, jumps] = stream.lanes[WORST + 1 :, jumps] = stream.highest[:] = 0
        stream.memory[layout.memory[JUMP] : layout.memory[JUMP + 1]] = 0
        hold = self.policy.tuning.hold
        # Its echoes in the other sensors' errors settle with it, even those within their limits.
        errors = slice(layout.lanes[ERROR], layout.lanes[ERROR + 1])
        echoes = np.abs(stream.lanes[EPISODE_MEAN] - stream.lanes[CENTRE]) * stream.gains[:, 0].max(axis=0)
        chosen[errors] |= (echoes > _ECHO)[errors] & (stream.changes[BOUND, errors] == 0)
        if stream.progress[at.ACKNOWLEDGED]:
            stream.progress[at.ACKNOWLEDGED + _CHANGE] = 1
        else:
            remember_peaks(stream, self.start, self.policy)
        settle(
            charts_of(stream),
            stream.changes,
            stream.experience,
            self.detector.bounds.counts,
            chosen,
            hold,
        )
        next_episode(stream, self.start, self.detector.bounds, self.policy, time)

        # Judged before the incident's causes are forgotten, since a sensor that froze first is stuck.
        standing = {finding.cause.feature: finding for finding in self._changes(stream)}
        ended = self.end(stream, "settled", time)
        if not ended:
            return []
        # Its causes lead, as they were told. Those of a change that stands already follow.
        own = [
            standing.pop(cause.feature, Finding(cause, 1.0, 0.0, 0))
            for cause in ended[0].causes
            if cause.kind != "novelty" or cause.feature is None
        ]
        own = own or [Finding(cause, 1.0, 0.0, 0) for cause in ended[0].causes]
        return [*ended, self._tell_change(stream, [*own, *standing.values()][:MOST_CAUSES], time)]

    def end(self, stream: Streams, reason: Reason, time: int) -> list[News]:
        progress = stream.progress
        age, onset, onset_time = progress[[at.AGE, at.ONSET_AGE, at.ONSET_TIME]].tolist()
        ending = News("drift", reason, stored_causes(stream.causes[_DRIFT]), age - onset, time - onset_time)
        news = [ending] if progress[at.FIRING] else []
        progress[at.ENDED_AGE] = age
        progress[at.OPEN : at.PATIENCE] = progress[at.ACKNOWLEDGED] = stream.modes[at.BAD] = 0
        stream.lanes[WORST] = stream.told[_DRIFT] = stream.figures[at.WORSE :] = stream.causes[_DRIFT] = 0
        return news


def _tell(kind: AlertKind, stream: Streams, findings: list[Finding], time: int, lasted: int = 0) -> News:
    _mark_told(stream.told[PLACES[kind]], findings)
    age = int(stream.progress[at.AGE])
    rows = max(min(findings[0].rows, age) - 1, lasted)
    # Beyond the rows whose times are kept, their pace is taken to be the same.
    known = min(rows, RECENT_TIMES - 1)
    elapsed = (time - int(stream.recent_times[(age - 1 - known) % RECENT_TIMES])) * rows // max(known, 1)
    return News(kind, None, tuple(finding.cause for finding in findings), rows, elapsed)


def _has_eased(stream: Streams, now: Cause) -> bool:
    """Whether the change's first cause has been worse."""
    return any(
        (then.kind, then.feature) == (now.kind, now.feature)
        and abs(then.value - then.expected) > abs(now.value - now.expected)
        for then in stored_causes(stream.causes[_CHANGE])[:1]
    )


def _mark_told(told: Floats, findings: list[Finding]) -> None:
    for finding in findings:
        told[_place(finding)] = max(told[_place(finding)], finding.size, 0.1)


def _mark_moved_told(told: Floats, evidence: Evidence) -> None:
    """Each sensor that has moved counts as told, at the size of the largest move."""
    levels = np.nan_to_num(evidence.recent[:4]).mean(axis=0)
    moves = np.abs(levels - evidence.by_sensor(evidence.usual)[LEVEL])
    told[:-1] = np.maximum(told[:-1], moves.max() * (moves > 1))


def _place(finding: Finding) -> int:
    """Where in `Streams.told`."""
    return -1 if finding.cause.feature is None else finding.cause.feature
