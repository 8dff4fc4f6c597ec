"""A stored model is kept for as long as `MODEL_VERSION` is, and a stream's experience as `EVIDENCE_VERSION`.

If this fails, what they mean has changed. Raise the version, and write its file with
`python -m tests.monitor.engine.test_golden`. Never rewrite the file of a version that was released.
"""

import json
from pathlib import Path

import numpy as np

from bsimon.core.simulation import Fault, Plant
from bsimon.monitor.engine.fitting import MODEL_VERSION
from tests.support.engines import SECOND, START, batch, engine

GOLDEN = Path(__file__).parent / "stored" / f"model-{MODEL_VERSION}.json"
ROWS = 9_000


def observed():
    """The state of a stream that has been through episodes, incidents and a change."""
    faults = Fault("stuck", 4_000, 4_100), Fault("position", 6_000, size=9, feature=2)
    values, labels = Plant(seed=5, features=4, regimes=3, dwell=10, memory=0.5, faults=faults).run(ROWS)
    target = engine(baseline={"size": 3_000})
    output = target.ingest(
        batch(values, START + 60 * SECOND * np.arange(ROWS), states=labels.astype(str).tolist()), 0.0
    )
    [watch] = target._fleet.baselines.own.watches.values()
    found = {"alerts": [alert.row for alert in output.alerts], "drift": output.windows.drift[::10].tolist()}
    for name, array in watch.scorer.watch.state.export(np.zeros(1, np.int64)).items():
        # Each place has its own weight, so that a change of layout shows too.
        tamed = np.tanh(array.ravel().astype(float))
        found[name] = [*array.shape, float(tamed @ np.cos(np.arange(len(tamed))))]
    return found


def test_the_model_means_what_its_version_says():
    found, golden = observed(), json.loads(GOLDEN.read_text())
    assert found.keys() == golden.keys()
    assert len(golden["alerts"]) >= 5
    for name, figures in golden.items():
        np.testing.assert_allclose(found[name], figures, rtol=1e-4, atol=1e-3, err_msg=name)


if __name__ == "__main__":
    GOLDEN.write_text(json.dumps(observed(), indent=1) + "\n")
