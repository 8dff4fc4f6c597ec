"""Whether records are being rejected now, which totals since the first start cannot tell."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bsimon.monitor.batch import Rejection

_REMEMBERED_RECORDS = 200
_LONGEST_EXAMPLE = 300


@dataclass(frozen=True)
class Rejecting:
    """Counts fade with each further record, so they are of the last few hundred."""

    rejected: Mapping[str, float] = field(default_factory=dict)
    """By reason."""
    accepted: float = 0.0
    examples: Mapping[str, str] = field(default_factory=dict)
    """The latest for each reason."""

    @property
    def share(self) -> float:
        rejected = sum(self.rejected.values())
        return rejected and rejected / (rejected + self.accepted)

    def after(self, rejections: Sequence[Rejection], accepted: int) -> "Rejecting":
        if not (records := accepted + sum(each.count for each in rejections)):
            return self
        kept = math.exp(-records / _REMEMBERED_RECORDS)
        weight = _REMEMBERED_RECORDS * (1 - kept) / records
        rejected = {reason: count * kept for reason, count in self.rejected.items()}
        for each in rejections:
            rejected[each.reason] = rejected.get(each.reason, 0.0) + each.count * weight
        examples = {**self.examples, **{each.reason: each.example[:_LONGEST_EXAMPLE] for each in rejections}}
        return Rejecting(rejected, self.accepted * kept + accepted * weight, examples)
