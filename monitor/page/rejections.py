"""Rejected records, with what to do about them."""

from collections.abc import Mapping
from typing import Any

LIVE_WARNING, REPORT_WARNING = 0.1, 0.01
"""Shares of the latest records, and of all in a report's input."""
_REMEDIES = {
    "time": "If the stamps have changed their form, give it with --time-format (fields.time_format).",
    "columns": "If the columns have changed, send the header again, or check --separator (format.separator).",
    "syntax": "If the input has changed its form, give it with --format (format.type).",
    "encoding": "Give the input's encoding with --encoding (format.encoding).",
    "size": "Send shorter records, each with its line end.",
    "key": "Each record needs a value in the column of --key (fields.key).",
    "empty": "Check that the readings are numbers, and that --features (fields.features) names them.",
    "late": "Check the sender's clock, and --timezone (fields.timezone).",
    "future": "Check the sender's clock, and --timezone (fields.timezone).",
    "stream_limit": "Raise --max-streams (limits.streams), or check that --key (fields.key) names machines.",
    "key_length": "Check that --key (fields.key) names machines.",
    "state_limit": "Check that --state (fields.state) names a column of few labels.",
    "feature_limit": "Choose some features with --features (fields.features).",
    "baseline_mismatch": "Learn a baseline from this input.",
}
_OTHERWISE = "`bsimon init` on a sample of the input shows how it is read."


def describe_rejections(
    totals: Mapping[str, int], examples: Mapping[str, str], warning: Mapping[str, float], share: float
) -> dict[str, Any]:
    """Every view warns of the reason that weighs most in `warning`, if it has any."""
    reasons = {
        reason: _describe(reason, count, examples.get(reason)) for reason, count in totals.items() if count
    }
    worst = max(reasons.keys() & warning.keys(), key=warning.__getitem__, default=None)
    return {"rejected": list(reasons.values()), "rejecting": worst and reasons[worst] | {"share": share}}


def _describe(reason: str, count: int, example: str | None) -> dict[str, Any]:
    """An example that names a setting has its own remedy."""
    remedy = "" if "(fields." in (example or "") else _REMEDIES.get(reason, _OTHERWISE)
    return {"reason": reason, "count": int(count), "example": example, "remedy": remedy}
