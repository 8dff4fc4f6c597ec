from tests.support.crashes import pieces, unbroken
from tests.support.group import Group, histories, incidents, ordeal


def test_a_kill_a_freeze_and_a_rolling_restart_change_no_score_and_lose_no_alert(kafka, tmp_path):
    table = incidents(pumps=6, rows=3000)
    expected = unbroken(tmp_path / "unbroken", table)
    assert expected["alerts"], "no alert stands at the end"
    assert len(histories(expected["recent"])) == 6

    with Group(kafka, tmp_path / "group", partitions=6, checkpoint_every="5s") as group:
        group.add(3)
        assert len(list(ordeal(group, pieces(table, 6)))) == 5
        assert group.settle() == expected["streams"]
        assert group.standing() == expected["alerts"]
        group.webhook.wait_for(expected["recent"])
        assert group.webhook.histories() == histories(expected["recent"])
        assert len({alert["sequence"] for alert in group.webhook.alerts}) == len(expected["recent"])
        assert not group.webhook.histories(["stale"])
