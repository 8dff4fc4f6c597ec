from bsimon.core.scorer import Scorer
from bsimon.monitor.cli import main
from tests.support.engines import batch, engine, readings, write_table


def exhausted(*_):
    raise ValueError("the windows need more than 8 GB of memory")


def test_a_stream_out_of_memory_is_counted_and_the_others_go_on(monkeypatch):
    target, values = engine(), readings(900)
    for key in "ab":
        target.ingest(batch(values[:700], keys=[key] * 700), 0.0)
    with monkeypatch.context() as patch:
        patch.setattr(Scorer, "push", exhausted)
        target.ingest(batch(values[700:800], keys=["a"] * 100), 0.0)
    output = target.ingest(batch(values[700:], keys=["a", "b"] * 100), 0.0)
    (rejection,) = output.rejections
    assert (rejection.reason, rejection.count, output.accepted) == ("scoring_stopped", 100, 100)
    assert "8 GB" in rejection.example
    assert [output.windows.keys[stream] for stream in output.windows.stream] == ["b", "b"]


def test_replay_out_of_memory_says_so(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(Scorer, "push", exhausted)
    assert main(["replay", str(write_table(tmp_path / "rows.csv", readings(900)))]) == 2
    assert "bsimon: scoring has stopped: the windows need more" in capsys.readouterr().err
