import os

import pytest

from bsimon.monitor.sources.file import Follower

END = b"<end>"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.csv"


@pytest.fixture
def follower(path):
    follower = Follower(path)
    yield follower
    follower.close()


def drain(follower):
    """All that can be read now. Reopening takes a poll of its own, so one empty poll is not the last."""
    text = b""
    while delivery := follower.poll() or follower.poll():
        text += END if delivery.kind == "restart" else delivery.data
    return text


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def test_a_file_is_awaited_and_then_followed(path, follower):
    assert drain(follower) == b""
    assert not follower.is_open
    append(path, b"a,b\n1,")
    assert drain(follower) == b"a,b\n1,"
    append(path, b"2\n")
    assert drain(follower) == b"2\n"


def test_a_file_longer_than_a_chunk_arrives_whole(path, follower):
    data = b"".join(b"%d\n" % number for number in range(400_000))
    append(path, data)
    assert drain(follower) == data


def test_rows_written_to_a_renamed_file_come_before_those_of_the_new_one(path, follower):
    append(path, b"1\n")
    drain(follower)
    old = path.rename(path.with_suffix(".1"))
    assert drain(follower) == b""
    path.touch()
    assert drain(follower) == b""
    append(old, b"2\n")
    append(path, b"3\n")
    assert drain(follower) == b"2\n" + END + b"3\n"


@pytest.mark.parametrize("fresh", [b"", b"9\n", b"7\n8\n", b"6\n7\n8\n9\n"])
def test_an_emptied_file_is_read_from_its_start_however_far_it_has_grown_again(path, follower, fresh):
    append(path, b"1\n2\n")
    drain(follower)
    path.write_bytes(fresh)
    assert drain(follower) == END + fresh


def test_a_longer_copy_put_in_its_place_is_not_read_twice(path, follower):
    append(path, b"1\n2\n")
    drain(follower)
    append(path.with_suffix(".new"), b"1\n2\n3\n")
    path.with_suffix(".new").replace(path)
    assert drain(follower) == b"3\n"


def test_a_deleted_file_is_awaited_again(path, follower):
    append(path, b"1\n")
    drain(follower)
    path.unlink()
    assert drain(follower) == b""
    assert not follower.is_open
    append(path, b"2\n")
    assert drain(follower) == END + b"2\n"


def test_reading_resumes_from_a_position(path, follower):
    append(path, b"1\n2\n")
    resumed = Follower(path, follower.poll().position)
    append(path, b"3\n")
    assert drain(resumed) == b"3\n"
    resumed.close()


def test_a_named_pipe_is_read_from_one_writer_after_another(path, follower):
    os.mkfifo(path)
    assert drain(follower) == b""
    for line in (b"1\n", b"2\n"):
        append(path, line)
        assert drain(follower) == line


def position_after(path, data):
    append(path, data)
    follower = Follower(path)
    position = follower.poll().position
    follower.close()
    return position


def drain_from(path, position):
    follower = Follower(path, position)
    try:
        return drain(follower)
    finally:
        follower.close()


def test_files_rotated_while_nobody_read_come_in_order_and_no_other_does(path):
    position = position_after(path, b"1\n")
    append(path, b"2\n")
    path.rename(f"{path}.3")
    files = {".csv.4": b"old\n", ".csv.3": b"", ".csv.2": b"3\n", "2.csv.1": b"other\n", ".csv.1": b"4\n"}
    for second, (ending, data) in enumerate(files.items()):
        append(path.with_name(f"rows{ending}"), data)
        os.utime(path.with_name(f"rows{ending}"), (second, second))
    append(path, b"5\n")
    assert drain_from(path, position) == END.join([b"2\n", b"3\n", b"4\n", b"5\n"])


def test_the_unread_rest_of_an_emptied_file_is_taken_from_its_copy(path, follower):
    append(path, b"a\n1\n")
    position = follower.poll().position
    append(path.with_suffix(".csv.1"), b"a\n1\n2\n")
    path.write_bytes(b"3\n")
    assert drain(follower) == drain_from(path, position) == b"2\n" + END + b"3\n"


def test_a_neighbour_with_the_same_header_is_not_taken_for_a_copy(path):
    position = position_after(path, b"a,b\n")
    append(path.with_name("rows-2.csv"), b"a,b\n7,8\n")
    path.write_bytes(b"c\n")
    assert drain_from(path, position) == END + b"c\n"
