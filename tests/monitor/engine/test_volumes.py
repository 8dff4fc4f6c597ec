import pytest

from bsimon.monitor.engine.volumes import read_volumes
from bsimon.monitor.errors import UserError


@pytest.mark.parametrize(
    "text",
    [
        "state,volume\n0,1.5\nb,2\n",
        "\ufeffVolumes\r\n\r\nState;Volume\r\n0;1,5\r\nb;2\r\n;\r\n",
        "0.0   1.5\nb 2\n",
        'volume\tstate\n1.5\t"0"\n2\tb\n',
    ],
)
def test_the_table_is_read_however_it_was_saved(text, tmp_path):
    (tmp_path / "v").write_text(text)
    assert read_volumes(tmp_path / "v") == {"0": 1.5, "b": 2.0}


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "two columns"), ("a,-1", "not negative"), ("a,1\na,2", "two volumes"), ("a,1\nb,x", "b,x")],
)
def test_a_bad_table_names_its_fault(text, message, tmp_path):
    (tmp_path / "v").write_text(text)
    with pytest.raises(UserError, match=message):
        read_volumes(tmp_path / "v")
