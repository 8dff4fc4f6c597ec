"""What a user can choose about scoring. None leaves the choice to the baseline."""

from dataclasses import dataclass

from bsimon.core.kinds import Kind
from bsimon.core.span import Span


@dataclass(frozen=True)
class Settings:
    window: Span | None = None
    step: Span | None = None
    regimes: int | None = None
    method: str = "auto"
    components: int | None = None
    """How many leading singular values make a regime's volume."""
    volumes: tuple[float, ...] | None = None
    """The volume of each given state, by its code, for labels that come without coordinates."""
    lag: int = 1
    standardise: bool = True
    """Whether distances are in units of each feature's spread in the baseline."""
    false_alarm_rate: float = 0.001
    sustain: Span | None = None
    """How long drift must last before the alert fires."""
    settles: bool = True
    """Whether drift that has stopped getting worse becomes a change."""
    settle_after: Span | None = None
    ignore_kinds: tuple[Kind, ...] = ()
    is_young: bool = False
    """Whether the baseline is a first one, which grows if the stream leaves it and comes back."""
