"""The `prometheus` source."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from bsimon.core.span import Span
from bsimon.monitor.config.endpoint import HttpEndpoint
from bsimon.monitor.config.input import NO_COLUMN, FieldsConfig, FormatConfig
from bsimon.monitor.config.scoring import ScoringConfig
from bsimon.monitor.config.spans import SECOND, DurationOrAuto, WholeSeconds
from bsimon.monitor.config.values import Secret
from bsimon.monitor.sources.base import Inlet, Source
from bsimon.monitor.sources.remote import Name, OneOrMore

TIME_COLUMN = "time"
_OPEN_FIELDS = {"features", "ignore", "context", "state", "missing", "angles", "timezone", "date_order"}
"""The keys of `fields` that still mean something when the source makes the rows itself."""


class PrometheusSource(HttpEndpoint, Source):
    """Evaluates PromQL at each step. See [sources](sources.md#prometheus)."""

    type: Literal["prometheus"]
    url: Secret = Field(description="Such as `http://127.0.0.1:9090`: what comes before `/api/v1`.")
    queries: dict[str, Name] = Field(min_length=1, description="For each feature's name, its PromQL.")
    key: Annotated[tuple[Name, ...], OneOrMore] = Field(
        (), description="The label that tells streams apart, or a list of them. Default: one stream."
    )
    step: WholeSeconds = Field("1m", validate_default=True, description="The time between rows.")
    delay: WholeSeconds = Field(
        "30s", validate_default=True, description="How long samples may take to arrive. A step waits for it."
    )
    history: DurationOrAuto = Field(
        None, description="How far back the first start reads. `auto` is the baseline and one window."
    )
    accept_partial: bool = Field(
        False, description="Take an answer that warns of missing data. Otherwise it is asked for again."
    )

    @field_validator("step")
    @classmethod
    def _moves_on(cls, step: int) -> int:
        if not step:
            raise ValueError("must be more than zero")
        return step

    @field_validator("key")
    @classmethod
    def _are_labels(cls, labels: tuple[str, ...]) -> tuple[str, ...]:
        return (
            ()
            if labels == (NO_COLUMN,)
            else tuple(label.strip() for each in labels for label in each.split(","))
        )

    @model_validator(mode="after")
    def _has_distinct_names(self) -> Self:
        taken = {TIME_COLUMN}
        for name in (*self.key, *self.queries):
            if not re.fullmatch(r"[^\W\d][\w.:-]{0,99}", name):
                raise ValueError(
                    f"{name[:60]!r} must start with a letter, and hold only letters, digits and _.:-"
                )
            if name.casefold() in taken:
                raise ValueError(
                    f"{name!r} is taken: queries, key labels and `time` each need a name of their own"
                )
            taken.add(name.casefold())
        return self

    @property
    def server(self) -> str:
        """Fit for a log: a path or a query may hold a token."""
        return f"{self.address.scheme}://{self.address.netloc}"

    def implied_settings(self, monitor: ScoringConfig) -> dict[str, Any]:
        if monitor.format != FormatConfig():
            raise ValueError("a prometheus source takes no `format`")
        # Rows come a step apart, but history comes all at once, so their pace cannot be learned.
        silence = monitor.alerts.stale_after or Span(max(10 * self.step, 300) * SECOND, timed=True)
        return {
            "format": FormatConfig(type="json", records=NO_COLUMN),
            "fields": self._fields(monitor.fields),
            "alerts": monitor.alerts.model_copy(update={"stale_after": silence}),
            "source": self.model_copy(update={"history": self.history or self._needed_history(monitor)}),
        }

    def _fields(self, given: FieldsConfig) -> FieldsConfig:
        """Every column's meaning is known, so none is left to be guessed from its name or its values."""
        if idle := sorted(given.model_fields_set - _OPEN_FIELDS):
            raise ValueError(
                f"a prometheus source takes no `fields.{idle[0]}`; see its own `key` and `queries`"
            )
        for name in filter(None, (*(given.features or ()), *given.ignore, *given.context, given.state)):
            if name.strip() not in self.queries:
                raise ValueError(f"`fields` names {name!r}, but the queries are {', '.join(self.queries)}")
        known = {
            "time": TIME_COLUMN,
            "key": ",".join(self.key) or NO_COLUMN,
            "features": tuple(name for name in self.queries if name != given.state),
            "tag": NO_COLUMN,
            "quality": NO_COLUMN,
            "missing": (),
            "angles": {},
        }
        return FieldsConfig.model_validate(known | given.model_dump(exclude_unset=True, exclude_none=True))

    def _needed_history(self, monitor: ScoringConfig) -> Span:
        def length(span: Span) -> int:
            return span.length if span.timed else span.length * self.step * SECOND

        # The automatic sizes: a baseline has 2,000 rows, and a window a quarter of it, up to 5,000 rows.
        baseline = 0 if monitor.baseline.file else length(monitor.baseline.size or Span(2_000))
        longest = length(Span(5_000))
        usual = min(max(baseline // 4, length(Span(20))), longest) if baseline else longest
        window = length(monitor.window.size) if monitor.window.size else usual
        # A tenth more covers a few failed scrapes, and a window that closes only at the end of a step.
        return Span((baseline + window) * 11 // 10, timed=True)

    async def read(self, inlet: Inlet) -> None:
        from bsimon.monitor.sources.prometheus.poller import poll

        await poll(self, inlet)
