"""A little of every kind of work. A kernel is compiled for the types that it is called with."""

from itertools import islice
from operator import methodcaller
from typing import Any, get_args

import numpy as np
import polars as pl

from bsimon.core.ecp import QUICK, ecp
from bsimon.core.ecp.choice import Null
from bsimon.core.simulation import Fault, Plant
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.engine import precompiling
from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.formats.lines import Lines
from bsimon.monitor.formats.uniform import read_uniform
from bsimon.monitor.reading import Decoder
from bsimon.monitor.sources.simulated import plant_bodies

_BASELINE_ROWS = 600
_ROWS = 1_000
_PUMPS = ("a", "b")


def exercise() -> None:
    for sensors in (12, 0):  # Other processes compile for these, while this one begins with four.
        precompiling.expect(sensors)
    table = _table()
    wide = table.drop("state")
    gaps = wide.with_columns(pl.when(pl.int_range(pl.len()) % 17 > 0).then(pl.nth(0)))
    long = wide.unpivot(index=["time", "pump"], variable_name="tag").sort("time", maintain_order=True)
    _monitor(wide)
    _monitor(gaps, regimes={"method": "mixture"}, window={"size": "100s", "step": "20s"})
    _monitor(gaps, regimes={"method": "kmeans", "components": 2})
    _monitor(wide, regimes={"method": "entropy"})
    _monitor(wide.with_columns(pl.nth(range(4)).shift(lag).name.suffix(f"_{lag}") for lag in (1, 2)))
    _monitor(wide, regimes={"count": 1})
    _monitor(long, {"tag": "tag", "value": "value"})
    _monitor(table, {"state": "state"})
    _monitor(table.select("time", "pump", "state"), {"state": "state"})
    values, labels = table.drop("state", "time", "pump").to_numpy(order="c"), table["state"].to_numpy().copy()
    for null in get_args(Null):
        ecp(values.copy(), labels, null, timed=True, effort=QUICK)
    read_uniform(Lines.of(b"1\n"), 0, [(0, 1)], [False])
    Decoder(FormatConfig(), FieldsConfig()).document(b"pump flow=1")
    list(islice(plant_bodies(0.0), 2))


def _table() -> pl.DataFrame:
    plant = Plant(features=4, regimes=3, dwell=25, faults=(Fault("position", 700, 850, size=4.0, feature=1),))
    frames = [
        pl.DataFrame(block.values, schema=plant.names, orient="row").with_columns(
            state=pl.Series(block.labels), time=pl.Series(1_700_000_000 + np.arange(_ROWS)), pump=pl.lit(pump)
        )
        for pump, block in zip(_PUMPS, plant.blocks(_ROWS), strict=False)
    ]
    return pl.concat(frames).sort("time", maintain_order=True)


def _monitor(table: pl.DataFrame, fields: dict[str, str] | None = None, **settings: Any) -> None:
    """Learn, score, save, and go on from what was saved."""
    fields = {"time": "time", "key": "pump", **(fields or {})}
    config = ScoringConfig.model_validate({"fields": fields, "baseline": {"size": _BASELINE_ROWS}} | settings)
    decoder, engine = Decoder(config.format, config.fields), Engine(config, details=True)
    for part in table.iter_slices(len(table) // 4):
        engine.ingest(decoder.document(part.write_csv().encode()), 0.0)
        for alert in engine.snapshot(0.0).firing[:1]:
            engine.act(methodcaller("accept", alert.id), 0.0)
        saved, engine = engine.save(), Engine(config, details=True)
        engine.load(saved.data, 0.0)
    engine.detail(_PUMPS[0])
