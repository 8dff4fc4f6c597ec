"""Runs the scorer on arrays."""

import numpy as np

from bsimon.core.baseline import learn_baseline
from bsimon.core.model import fit_model
from bsimon.core.rows import Rows
from bsimon.core.scorer import Scorer
from bsimon.core.settings import Settings


def learn(values, settings=None, states=None, **options):
    settings = settings or Settings()
    count = 0 if states is None else int(states.max()) + 1
    return fit_model(learn_baseline(Rows(values, states=states), settings, count, **options), settings)


def score(model, values, states=None):
    scorer = Scorer(model)
    return scorer.push(np.full(len(values), scorer.open()), Rows(values, states=states))


def watch(values, baseline, settings=None, states=None):
    """Score the rows after the first `baseline`, as a stream that learns from its own start."""
    model = learn(values[:baseline], settings, None if states is None else states[:baseline])
    rows, scorer = Rows(values, states=states), Scorer(model)
    slot = scorer.open()
    scorer.prime(slot, rows[:baseline], baseline)
    return scorer.push(np.full(len(values) - baseline, slot), rows[baseline:])


def alerts(scores, kind="drift"):
    """The row and the causes of each alert that fired."""
    return [(t.row, t.causes) for t in scores.transitions if t.firing and t.kind == kind]
