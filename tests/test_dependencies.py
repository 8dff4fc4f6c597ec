"""Faults of libraries that set their floors. `.ci/floors` runs these at the oldest versions allowed."""

import subprocess
import sys

DECODES_NEW_TYPES_ON_FOUR_THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass

import msgspec

sys.setswitchinterval(1e-6)
with ThreadPoolExecutor(4) as threads:
    for _ in range(300):
        kind = make_dataclass("Outer", [(name, make_dataclass("Inner", [("a", int)])) for name in "ab"])
        data = b'{"a": {"a": 1}, "b": {"a": 2}}'
        decoding = [threads.submit(msgspec.json.decode, data, type=kind) for _ in range(4)]
        assert [each.result().b.a for each in decoding] == [2] * 4
"""


def test_partitions_can_decode_their_state_at_the_same_moment():
    assert subprocess.run([sys.executable, "-c", DECODES_NEW_TYPES_ON_FOUR_THREADS]).returncode == 0
