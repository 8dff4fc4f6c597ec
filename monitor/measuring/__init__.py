"""The work behind `score` and `balance`: measures of one table, with no baseline."""

from typing import Any

Result = dict[str, Any]
"""Plain values, as `--json` names them. A float that is not finite is undefined."""
