"""The table of state and volume, for labels that come without coordinates."""

import csv
import math
import re
from collections.abc import Mapping
from pathlib import Path

from bsimon.monitor.errors import UserError

VOLUMES_NEED_STATES = "volumes are for given states; name their column with --state (fields.state)"


def read_volumes(path: Path | None) -> Mapping[str, float] | None:
    """The columns named `state` and `volume`, or else the first two, below any headings."""
    if path is None:
        return None
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = [line for line in text.splitlines() if line.strip(" \t,;") and not line.startswith("#")]
    separator = next((mark for mark in ";\t," if lines and mark in lines[-1]), " ")
    try:
        table = list(csv.reader(map(str.strip, lines), delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise UserError(f"{path}: {error}") from None

    volumes: dict[str, float] = {}
    label_column, volume_column = 0, 1
    for row in table:
        cells = [cell.strip() for cell in row]
        try:
            label, volume = cells[label_column], float(cells[volume_column].replace(",", "."))
        except (IndexError, ValueError):
            if volumes:
                raise UserError(
                    f"{path}: {separator.join(row)[:60]!r} is not a state and its volume"
                ) from None
            names = [cell.lower() for cell in cells]
            if "volume" in names:
                volume_column = names.index("volume")
                label_column = names.index("state") if "state" in names else int(volume_column == 0)
            continue
        label = re.sub(r"^(-?[0-9]+)[.,]0*$", r"\1", label)  # As in the input, 1.0 is state 1.
        if not math.isfinite(volume) or volume < 0:
            raise UserError(f"{path}: the volume of state {label} must be a number that is not negative")
        if volumes.setdefault(label, volume) != volume:
            raise UserError(f"{path}: state {label} has two volumes")
    if not volumes:
        raise UserError(f"{path} must have two columns, a state and its volume")
    return volumes
