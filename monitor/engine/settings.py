"""From a monitor's config to what the numerics take."""

from dataclasses import replace
from typing import Any

from bsimon.core.settings import Settings
from bsimon.core.span import Span
from bsimon.monitor.config.scoring import ScoringConfig

_ORIGINS = {
    "window": ("window", "size"),
    "step": ("window", "step"),
    "regimes": ("regimes", "count"),
    "method": ("regimes", "method"),
    "components": ("regimes", "components"),
    "lag": ("regimes", "lag"),
    "standardise": ("regimes", "scale"),
    "false_alarm_rate": ("alerts", "false_alarm_rate"),
    "sustain": ("alerts", "sustain"),
    "settle_after": ("alerts", "settle_after"),
    "ignore_kinds": ("alerts", "ignore_kinds"),
}


def settings_of(config: ScoringConfig, stored: Settings | None = None) -> Settings:
    """What the config sets, on top of the settings `stored` with a baseline, or else of the defaults."""
    chosen: dict[str, Any] = {
        name: getattr(getattr(config, section), key)
        for name, (section, key) in _ORIGINS.items()
        if stored is None or key in getattr(config, section).model_fields_set
    }
    if "standardise" in chosen:
        chosen["standardise"] = chosen["standardise"] == "standard"
    if "settle_after" in chosen:
        chosen["settles"] = chosen["settle_after"] != "never"
        chosen["settle_after"] = chosen["settle_after"] if chosen["settles"] else None
    if "window" in chosen:  # A stored step was chosen for the stored window.
        chosen.setdefault("step", None)
    return replace(stored or Settings(), **chosen)


def needs_times(settings: Settings, baseline: Span | None) -> bool:
    spans = settings.window, settings.step, settings.sustain, settings.settle_after, baseline
    return any(span and span.timed for span in spans)
