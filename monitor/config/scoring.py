"""How rows are scored: the settings that `run`, `replay` and `learn` share."""

from typing import Annotated, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PositiveInt, ValidationInfo, field_validator, model_validator

from bsimon.core.kinds import Kind
from bsimon.monitor.config.base import Section
from bsimon.monitor.config.condition import Condition, parse_condition
from bsimon.monitor.config.input import FieldsConfig, FormatConfig
from bsimon.monitor.config.spans import DurationOrAuto, SpanOrAuto, SpanOrNever, SpanOrZero, describe_span
from bsimon.monitor.config.values import ExistingFile, OrAuto

FEWEST_BASELINE_ROWS = 10
"""What `bsimon.core.baseline` insists on; to import that would make `check` slow."""
MOST_REGIMES = 1_000
MOST_STREAMS = 1_000_000


class WindowConfig(Section):
    """The stretch of each stream that is scored."""

    size: SpanOrAuto = Field(None, description="Rows, or a duration. `auto` takes it from the baseline.")
    step: SpanOrAuto = Field(None, description="How often the window is scored: rows, or a duration.")

    @model_validator(mode="after")
    def _step_fits(self) -> Self:
        size, step = self.size, self.step
        if size and step and size.timed == step.timed and step.length > size.length:
            raise ValueError(
                f"the step ({describe_span(step)}) is longer than the window ({describe_span(size)}), "
                "so some rows would never be scored"
            )
        return self


class BaselineConfig(Section):
    """The healthy data from which regimes and thresholds are learned."""

    size: SpanOrAuto = Field(
        None,
        description="Each stream learns from its own first rows, or span of time. "
        "`auto` is 2,000 rows, and grows while the stream is young.",
    )
    file: ExistingFile | None = Field(
        None, description="A table of healthy rows, or the output of `bsimon learn`. All streams share it."
    )

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.size and self.file:
            raise ValueError("give either size or file, not both")
        if self.size and not self.size.timed and self.size.length < FEWEST_BASELINE_ROWS:
            raise ValueError(f"a baseline needs at least {FEWEST_BASELINE_ROWS} rows")
        return self


class RegimesConfig(Section):
    """How rows are grouped into regimes, and how regimes are measured."""

    method: str = Field("auto", description="How regimes are learned, unless `fields.state` gives them.")
    count: Annotated[Annotated[PositiveInt, Field(le=MOST_REGIMES)] | None, OrAuto] = Field(
        None, description="How many regimes to learn."
    )
    components: Annotated[PositiveInt | None, OrAuto] = Field(
        None, description="How many leading singular values make a regime's volume. `auto` keeps all."
    )
    volumes: ExistingFile | None = Field(
        None, description="A table of state and volume, for labels that come without coordinates."
    )
    lag: PositiveInt = Field(1, description="Rows between the two ends of a transition.")
    scale: Literal["standard", "none"] = Field(
        "standard", description="Whether distances are in units of each feature's spread in the baseline."
    )

    @field_validator("method")
    @classmethod
    def _known_method(cls, method: str) -> str:
        from bsimon.core.regimes.methods import METHODS, check_method

        if method not in METHODS:
            raise ValueError(f"must be one of {', '.join(sorted(METHODS))}")
        check_method(method)
        return method


def _kinds(value: object) -> object:
    names = value.split(",") if isinstance(value, str) else value
    if not isinstance(names, list | tuple):
        return value
    kinds = [str(name).strip().lower() for name in names if str(name).strip()]
    if unknown := [kind for kind in kinds if kind not in get_args(Kind)]:
        raise ValueError(
            f"{unknown[0][:40]!r} is no kind of cause; choose from {', '.join(sorted(get_args(Kind)))}"
        )
    return kinds


class AlertsConfig(Section):
    """When an alert fires."""

    false_alarm_rate: float = Field(
        0.001, gt=0, lt=1, description="The share of healthy time that may be spent alerting."
    )
    sustain: SpanOrZero = Field(
        None, alias="for", description="How long drift must last before it fires: rows, or a duration."
    )
    settle_after: SpanOrNever = Field(
        None,
        description="When drift that has stopped getting worse becomes a change: rows, a duration, or "
        "`never`. `auto` is some hours to a day of the stream's own time, and never for rows "
        "without times.",
    )
    ignore_kinds: Annotated[tuple[Kind, ...], BeforeValidator(_kinds)] = Field(
        (), description="Kinds of cause that raise nothing, such as `missing` or `stuck`."
    )
    stale_after: DurationOrAuto = Field(
        None,
        description="A stream is stale after this long without a row, by the wall clock. "
        "`auto` is ten times its usual gap, and at least five minutes.",
    )


class LimitsConfig(Section):
    """Bounds on memory and on the number of series."""

    streams: PositiveInt = Field(
        10_000, le=MOST_STREAMS, description="Rows with further keys are rejected and counted."
    )
    forget_after: DurationOrAuto = Field(
        None,
        description="A stream that has been silent for this long gives up its place and its series. With "
        "`auto`, it does so only for a new key when all places are taken, after twelve times `stale_after`.",
    )


class ScoringConfig(Section):
    """Everything about a monitor but its name and source."""

    format: FormatConfig = FormatConfig()
    fields: FieldsConfig = FieldsConfig()
    window: WindowConfig = WindowConfig()
    baseline: BaselineConfig = BaselineConfig()
    regimes: RegimesConfig = RegimesConfig()
    alerts: AlertsConfig = AlertsConfig()
    limits: LimitsConfig = LimitsConfig()
    running: str | None = Field(
        None,
        description="One comparison, such as `load > 0`. Rows that fail it are counted, and neither judged "
        "nor learned from.",
    )

    @field_validator("running")
    @classmethod
    def _can_be_tested(cls, running: str | None, info: ValidationInfo) -> str | None:
        if running is not None:
            parse_condition(running).check(info.data.get("fields", FieldsConfig()))
        return running

    @property
    def condition(self) -> Condition | None:
        return None if self.running is None else parse_condition(self.running)

    @property
    def fields_to_read(self) -> FieldsConfig:
        """What a decoder takes: `fields`, with the context and the column of `running` read in any case."""
        fields = self.fields
        if fields.features is not None and fields.context:
            fields = fields.model_copy(
                update={"features": tuple(dict.fromkeys((*fields.features, *fields.context)))}
            )
        condition = self.condition
        return (
            fields.comparing(condition.column) if condition and not condition.is_on_states(fields) else fields
        )
