"""Every regime method, through the commands and a baseline file."""

import polars as pl
import pytest
import yaml

from bsimon.core.regimes.methods import METHODS
from bsimon.core.simulation import Plant
from bsimon.monitor.cli import main


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_baseline_scores_as_the_table_that_it_was_learned_from(method, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plant = Plant(seed=1, features=4, regimes=3)
    table = pl.DataFrame(plant.run(1500).values, plant.names)
    table[:1000].write_csv("healthy.csv")
    table[1000:].write_csv("later.csv")

    assert main(["learn", "healthy.csv", "--method", method, "--out", "stored"]) == 0
    assert main(["replay", "later.csv", "--baseline", "stored", "--windows", "a.csv"]) == 0
    assert (
        main(["replay", "later.csv", "--baseline", "healthy.csv", "--method", method, "--windows", "b.csv"])
        == 0
    )
    windows = pl.read_csv("a.csv")
    assert windows["dbi"].drop_nulls().len() > 0
    assert windows.equals(pl.read_csv("b.csv"))


def test_the_daemon_learns_by_every_method(start_daemon):
    plant = Plant(seed=1, features=4, regimes=3)
    body = pl.DataFrame(plant.run(1200).values, plant.names).write_csv()
    monitors = [
        {"name": name, "source": {"type": "http"}, "baseline": {"size": 1000}, "regimes": {"method": name}}
        for name in METHODS
    ]
    daemon = start_daemon(yaml.safe_dump({"monitors": monitors}))
    for name in METHODS:
        assert daemon.post(f"/ingest/{name}", body).status < 300
    daemon.wait_for(lambda: len(daemon.scrape().select("bsimon_regime_frequency_ratio")) == 3 * len(METHODS))
