import numpy as np

from bsimon.monitor.engine.output import SCORES, Alert
from bsimon.monitor.web.api import list_alerts, list_streams
from tests.support.snapshots import alert_of, status_of


def test_streams_are_listed_worst_first_across_monitors():
    pumps = status_of("ab", scores=dict.fromkeys(SCORES, np.array([0.1, 0.7])))
    fans = status_of(
        "cde",
        name="fans",
        scores=dict.fromkeys(SCORES, np.array([0.4, np.nan, 0.6])),
        stale=np.array([False, True, False]),
        firing=(alert_of("e", 1),),
    )

    def keys(**selection):
        return "".join(stream["stream"] for stream in list_streams([pumps, fans], **selection)["streams"])

    assert (keys(), keys(limit=3), keys(key="c"), keys(key="z")) == ("edbca", "edb", "c", "")


def test_alerts_are_listed_newest_first():
    fired = Alert("a", 5, None, "firing", "a drifts", raised_at=1.0)
    resolved = Alert("a", 9, None, "resolved", "a is normal", raised_at=1.0)
    listing = list_alerts([status_of("a", recent=(fired, resolved))])
    assert listing["alerts"] == []
    assert [alert["status"] for alert in listing["recent"]] == ["resolved", "firing"]
