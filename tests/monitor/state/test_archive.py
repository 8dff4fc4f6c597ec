from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pytest

from bsimon.monitor.errors import UserError
from bsimon.monitor.state.archive import Archive, replacing
from bsimon.monitor.state.packer import pack, unpack


class Part(NamedTuple):
    weights: np.ndarray
    name: str | None


@dataclass(frozen=True)
class Whole:
    parts: tuple[Part, ...]
    limits: dict[str, float]
    count: int


ARRAYS = [np.arange(6.0).reshape(2, 3).T, np.zeros((4, 0)), np.array([True]), np.array(3), np.arange(9)[::2]]
WHOLE = Whole(tuple(Part(array, "é") for array in ARRAYS), {"top": np.inf}, np.int64(2**62 + 1))
ARCHIVE = Archive("example", 1, Whole)


@pytest.fixture
def path(tmp_path):
    ARCHIVE.save(WHOLE, tmp_path / "stored")
    return tmp_path / "stored"


def test_a_model_comes_back_as_it_was(path):
    loaded = ARCHIVE.load(path)
    assert (loaded.limits, loaded.count, loaded.parts[0].name) == ({"top": np.inf}, 2**62 + 1, "é")
    for part, array in zip(loaded.parts, ARRAYS, strict=True):
        np.testing.assert_array_equal(part.weights, array, strict=True)


def test_any_cut_or_changed_byte_is_noticed(path):
    data = path.read_bytes()
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(UserError, match=r"damaged|not a bsimon example"):
                ARCHIVE.load(path)


def test_an_earlier_version_opens_and_a_later_one_is_named(path):
    later = replace(ARCHIVE, version=2)
    later.save(later.load(path), path)
    with pytest.raises(UserError, match="format 2, and this bsimon reads up to format 1"):
        ARCHIVE.load(path)


def test_only_the_expected_classes_are_built():
    tree, arrays = pack(WHOLE)
    with pytest.raises(ValueError, match="do not fit"):
        unpack(Part, tree, arrays)


def test_a_failed_write_leaves_the_old_file_and_no_draft(path):
    def fill_the_disk():
        with replacing(path) as file:
            file.write(b"half")
            raise OSError("no space")

    with pytest.raises(OSError, match="no space"):
        fill_the_disk()
    assert ARCHIVE.load(path).count == WHOLE.count
    assert list(path.parent.iterdir()) == [path]
