"""Kill -9 at random moments, for any source.

    subject = Subject(folder, config)            # the config's monitor is named "pumps"
    feed_with_kills(subject, pieces(TABLE, 40), send, kills=5, seed=1)
    assert subject.outcome(len(TABLE)) == unbroken(other_folder, TABLE)

`send(number, piece)` hands rows to the source, and returns once the source is responsible for them.
"""

import http.client
import random
import threading
import time
from contextlib import suppress

from tests.support.daemon import RunningDaemon
from tests.support.programs import wait_for
from tests.support.readings import monitor_yaml, readings

MONITOR = "pumps"
OFTEN = "checkpoint_every: 100ms\n"
"""At the top of a config, this makes kills fall into checkpoints too."""
_BY_THE_CLOCK = ("last_seen", "raised_at")


def incident(rows=2400, pumps=("a", "b")):
    """Learning takes the first 600 rows of each pump. The last one fails at 900, and recovers at 1,400."""
    ill = readings(rows, pumps, fault_from=900)
    return ill[: 1400 * len(pumps)].vstack(readings(rows, pumps)[1400 * len(pumps) :])


def pieces(table, count):
    return list(table.iter_slices(-(-len(table) // count)))


class Subject:
    """A daemon that can be killed and started again on the same state. `daemon` is its present life."""

    def __init__(self, folder, config, **options):
        folder.mkdir(exist_ok=True)
        self.folder, self.config, self.options = folder, folder / "config.yaml", options
        self.state = folder / "config.yaml.state" / "monitors" / MONITOR
        self.config.write_text(config)
        self.lives = []
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lives[-1].kill()

    @property
    def log(self):
        return "".join(life.log for life in self.lives)

    def launch(self):
        log = self.folder / f"life-{len(self.lives)}.log"
        self.lives.append(RunningDaemon(["run", str(self.config)], log, **self.options))
        return self.lives[-1]

    def start(self):
        self.daemon = self.launch().wait_until_ready()
        return self.daemon

    def restart(self):
        self.lives[-1].kill()
        return self.start()

    def post(self, number, piece):
        """As a careful sender does: again and again, under one key, until it is acknowledged."""

        def attempt():
            with suppress(OSError, http.client.HTTPException):
                headers = {"Idempotency-Key": str(number)}
                return self.daemon.post(f"/ingest/{MONITOR}", piece.write_csv(), headers).status == 200

        wait_for(attempt, "an acknowledgement")

    def outcome(self, rows):
        """Every score and every change of alert state, once so many rows are in."""
        daemon = self.daemon
        daemon.wait_for(lambda: daemon.scrape().value("bsimon_rows_total", monitor=MONITOR) >= rows)
        listing = daemon.get(f"/api/v1/streams?monitor={MONITOR}").json()
        alerts = daemon.get(f"/api/v1/alerts?monitor={MONITOR}").json()
        (monitor,) = listing["monitors"]
        return {
            "counts": (monitor["rows"], monitor["rejected"]),
            "streams": _in_order(listing["streams"]),
            "alerts": _in_order(alerts["alerts"]),
            "recent": _in_order(alerts["recent"]),
        }


def unbroken(folder, table):
    """The outcome of a daemon that gets the table in one piece, stores nothing and is never stopped."""
    with Subject(folder, "state_dir: none\nmonitors:\n" + monitor_yaml()) as subject:
        subject.post(0, table)
        return subject.outcome(len(table))


def feed_with_kills(subject, parts, send, kills, seed):
    """The kills are spread over the parts. Each falls at a random moment after one has been taken up.

    One in five is followed by another, while the daemon recovers.
    """
    chance = random.Random(seed)
    fatal = {int((turn + chance.random()) * len(parts) / kills) for turn in range(kills)}

    def kill(delay, again):
        time.sleep(delay)
        subject.daemon.kill()
        if again is not None:
            life = subject.launch()
            life.wait_for(lambda: "listening on" in life.log)
            time.sleep(again)
            life.kill()
        subject.start()

    for number, part in enumerate(parts):
        killer = None
        if number in fatal:
            again = chance.uniform(0, 0.5) if chance.random() < 0.2 else None
            killer = threading.Thread(target=kill, args=(10 ** chance.uniform(-3, -0.7), again))
            killer.start()
        send(number, part)
        if killer:
            killer.join()


class RotatingFile:
    """A `send` that appends to a file, cut in mid-line, and now and then rotates it as logrotate does."""

    def __init__(self, path, seed):
        self._path, self._chance, self._rest, self._rotated = path, random.Random(seed), "", 0

    def __call__(self, number, piece):
        self.flush()
        if self._path.exists() and self._chance.random() < 0.3:
            for age in range(self._rotated, 0, -1):
                self._aged(age).rename(self._aged(age + 1))
            self._path.rename(self._aged(1))
            self._rotated += 1
        time.sleep(0.02)  # Files are told apart by when they were written, and that clock is coarse.
        text = piece.write_csv(include_header=not self._path.exists())
        cut = len(text) - self._chance.randrange(30)
        self._append(text[:cut])
        self._rest = text[cut:]

    def flush(self):
        if self._rest:
            self._append(self._rest)
        self._rest = ""

    def _aged(self, age):
        return self._path.with_name(f"{self._path.name}.{age}")

    def _append(self, text):
        with self._path.open("a") as file:
            file.write(text)


def _in_order(records):
    timeless = [
        {name: value for name, value in each.items() if name not in _BY_THE_CLOCK} for each in records
    ]
    return sorted(timeless, key=lambda each: (each["stream"], each.get("row", 0)))
