"""Makes a daemon's scoring thread hang on request, and shortens the ten minutes after which that counts."""

import threading
from pathlib import Path

from bsimon.monitor.engine.engine import Engine
from bsimon.monitor.runtime import services

REQUEST = Path("/var/lib/bsimon/hang")
tick = Engine.tick


def tick_or_hang(engine, now):
    if REQUEST.exists():
        services.HUNG_AFTER_SECONDS = float(REQUEST.read_text())
        REQUEST.unlink()
        threading.Event().wait()
    return tick(engine, now)


Engine.tick = tick_or_hang
