import asyncio
import logging

import pytest


@pytest.fixture
def play(tmp_path, caplog):
    """Run a scenario, given a folder and a second one for a copy."""
    caplog.set_level(logging.INFO)
    yield lambda scenario: asyncio.run(scenario(tmp_path / "first", tmp_path / "copy"))
    assert not any(record.exc_info for record in caplog.get_records("call"))
