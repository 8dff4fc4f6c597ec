import asyncio
import logging
import math

import pytest

from tests.support.programs import PATIENCE_SECONDS


@pytest.fixture
def play(tmp_path, caplog, monkeypatch):
    """Run a scenario, given a folder and a second one for a copy."""
    caplog.set_level(logging.INFO)
    # These go by the clock, so a busy machine would lose a stop's last alerts, and take unasked checkpoints.
    monkeypatch.setattr("bsimon.monitor.alerts.dispatcher.FLUSH_SECONDS", PATIENCE_SECONDS)
    monkeypatch.setattr("bsimon.monitor.runtime.checkpointer.MOST_SCORING_SECONDS", math.inf)
    yield lambda scenario: asyncio.run(scenario(tmp_path / "first", tmp_path / "copy"))
    assert not any(record.exc_info for record in caplog.get_records("call"))
