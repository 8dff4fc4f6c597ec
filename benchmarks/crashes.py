"""Kill the daemon at random moments, and compare its end with an unbroken run's.

python -m benchmarks.crashes
"""

import tempfile
from pathlib import Path

import click

from benchmarks.report import print_table
from tests.support.crashes import OFTEN, RotatingFile, Subject, feed_with_kills, incident, pieces, unbroken
from tests.support.readings import monitor_yaml

SOURCES = {"http": "{type: http}", "file": "{type: file, path: rows.csv}"}


@click.command(help=__doc__)
@click.option("--kills", default=50, show_default=True, help="At least so many for each source.")
@click.option("--seed", default=1, show_default=True)
@click.option("--only", type=click.Choice(list(SOURCES)), multiple=True)
def main(kills: int, seed: int, only: tuple[str, ...]) -> None:
    table, lines = incident(), []
    with tempfile.TemporaryDirectory() as scratch:
        expected = unbroken(Path(scratch, "unbroken"), table)
        for name in only or SOURCES:
            with Subject(Path(scratch, name), f"{OFTEN}monitors:\n{monitor_yaml(SOURCES[name])}") as subject:
                writer = RotatingFile(subject.folder / "rows.csv", seed)
                feed_with_kills(
                    subject, pieces(table, 4 * kills), writer if name == "file" else subject.post, kills, seed
                )
                writer.flush()
                outcome = subject.outcome(len(table))
                verdict = "yes" if outcome == expected else "NO"
                lines.append(
                    (name, len(subject.lives) - 1, outcome["counts"][0], len(outcome["recent"]), verdict)
                )
    print_table(("Source", "Kills", "Rows", "Changes of alert state", "Equal to an unbroken run"), lines)
    raise SystemExit(any(line[-1] == "NO" for line in lines))


if __name__ == "__main__":
    main()
