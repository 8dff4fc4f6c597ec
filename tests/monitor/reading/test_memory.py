"""Input that once took gigabytes."""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.support.daemon import RunningDaemon
from tests.support.readings import monitor_yaml

MEGABYTE = 1 << 20


def peak(process):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    config = tmp_path_factory.mktemp("memory") / "config.yaml"
    config.write_text("monitors:\n" + monitor_yaml(name="pumps"))
    daemon = RunningDaemon(["run", str(config)], config.with_name("log"))
    try:
        yield daemon.wait_until_ready()
    finally:
        daemon.kill()


@pytest.mark.parametrize("piece", [b"\n", b"{}", b"{}\n"])
def test_a_small_archive_of_nothing_is_refused_unread(daemon, piece):
    body = gzip.compress(piece * (63 * MEGABYTE // len(piece)), 1)
    reply = daemon.post("/ingest/pumps", body, {"Content-Encoding": "gzip", "Prefer": "wait=60"})
    assert (reply.status, "more than 4,000,000 lines" in reply.text) == (400, True)
    assert peak(daemon.process) < 800 * MEGABYTE


def grown_by(program, *arguments):
    """How far the peak of memory rises after the program has noted it in `before`."""
    preface = """
import sys
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.reading import Decoder, read_file

def peak():
    return int(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1]) * 1024
"""
    program = f"{preface}\n{program}\nprint(peak() - before)"
    # Polars' allocator gives freed memory back on a timer, so a faster run would have a higher peak.
    steady = {"_RJEM_MALLOC_CONF": "dirty_decay_ms:0,muzzy_decay_ms:0", "POLARS_MAX_THREADS": "2"}
    return int(subprocess.check_output([sys.executable, "-c", program, *arguments], env=os.environ | steady))


@pytest.mark.parametrize("width", [1000, 2000])
def test_a_wide_record_does_not_widen_the_ordinary_ones(width):
    wide = json.dumps({"ts": 1_750_000_000, "pump": "odd"} | {f"v{at}": at for at in range(width)})
    program = """
live, wide = Decoder(FormatConfig(), FieldsConfig(key="pump")), sys.argv[1].encode() + b"\\n"
record = b'{"ts": %d, "pump": "a", "flow": 1.5, "heat": 20.25}\\n'
rows = b"".join(record % (1750000000 + row) for row in range(110_000))
live.document(wide)
Decoder(FormatConfig(), FieldsConfig()).document(b'{"flow": 1.5}\\n' * 80_000)  # Loads the compiled code.
before = peak()
for body in (rows, wide + rows):
    batch = live.document(body)
    assert sum(map(len, (batch, *batch.others))) >= 110_000
"""
    assert grown_by(program, wide) < 150 * MEGABYTE


def test_a_parquet_file_is_read_in_batches(tmp_path):
    block = pl.DataFrame(np.random.default_rng(0).normal(size=(50_000, 20)))
    pl.concat([block] * 50).write_parquet(
        path := tmp_path / "large.parquet",
        compression="uncompressed",
        row_group_size=50_000,
        statistics=False,
    )
    assert path.stat().st_size > 350 * MEGABYTE
    program = """
before = peak()
assert sum(map(len, read_file(sys.argv[1], FormatConfig(), FieldsConfig()))) == 2_500_000
"""
    try:
        # Held whole, its numbers alone would take 380 MB. The batches in flight take about 110.
        assert grown_by(program, path) < 250 * MEGABYTE
    finally:
        path.unlink()
