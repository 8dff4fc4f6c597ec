"""The field trial again, without one signal or with one tuned number changed, to show what each is worth."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np

from benchmarks.field import judge
from benchmarks.recordings import Recording, read_recordings
from benchmarks.report import print_table
from bsimon.core import model
from bsimon.core.drift.detector import Detector
from bsimon.core.drift.signals import Signals
from bsimon.core.drift.signals.base import Lesson
from bsimon.core.drift.tuning import TUNING, Tuning
from bsimon.monitor.engine import fitting

FIGURES = {
    "ordinary": ("Time alerting", "Drift alerts a week", "Planted found", "Named first"),
    "servers": ("Events found", "False alerts a week"),
    "batadal": ("BATADAL score",),
    "water": ("Events found", "False alerts a week"),
}
Variant = AbstractContextManager[object]


def without(signal: str) -> Variant:
    """The signal gets limits that nothing passes."""
    fit_detector, index = model.fit_detector, Signals._fields.index(signal)

    def fit_deaf_detector(lesson: Lesson) -> Detector:
        detector = fit_detector(lesson)
        detector.bounds.floors[..., slice(*detector.layout.lanes[index : index + 2])] = np.inf
        return detector

    return patch.object(model, "fit_detector", fit_deaf_detector)


def scaled(number: str, factor: float) -> Variant:
    tuning = TUNING._replace(**{number: getattr(TUNING, number) * factor})
    return patch.object(fitting, "fit_model", partial(model.fit_model, tuning=tuning))


def variants(names: Sequence[str]) -> Iterator[tuple[str, Variant]]:
    yield "Unchanged", nullcontext()
    for signal in Signals._fields:
        if signal in names:
            yield f"Without `{signal}`", without(signal)
    for number in Tuning._fields:
        if number in names:
            yield from ((f"`{number}` times {factor}", scaled(number, factor)) for factor in (0.5, 2))


def trial(recordings: Sequence[Recording]) -> Iterator[str]:
    for group, names in FIGURES.items():
        figures = [judge("bsimon", recording) for recording in recordings if recording.group == group]
        yield from (f"{np.mean([own[name] for own in figures]):.4f}" for name in names)


@click.command(help=__doc__)
@click.option("--data", required=True, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--only", multiple=True, type=click.Choice(list(dict.fromkeys(Signals._fields + Tuning._fields)))
)
def main(data: Path, only: tuple[str, ...]) -> None:
    recordings = read_recordings(data / "field")

    def lines() -> Iterator[tuple[str, ...]]:
        for title, variant in variants(only or Signals._fields + Tuning._fields):
            with variant:
                yield title, *trial(recordings)

    print_table(("Variant", *(f"{group}: {name}" for group in FIGURES for name in FIGURES[group])), lines())


if __name__ == "__main__":
    main()
