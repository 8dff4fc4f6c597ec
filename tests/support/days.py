"""A machine with a row each five minutes, watched for weeks after a baseline of two."""

import numpy as np

from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine.engine import Engine
from tests.support.engines import SECOND, START, alerts, feed
from tests.support.watched import DAY


def stamps(rows, seconds=300):
    return START + seconds * SECOND * np.arange(rows)


def monitor(**sections):
    return Engine(ScoringConfig.model_validate({"baseline": {"size": 14 * DAY}} | sections), details=True)


def told(values, **sections):
    return alerts(feed(monitor(**sections), values, times=stamps(len(values))))


def course(lines):
    return [(line.kind, line.reason or line.causes[0].feature) for line in lines]
