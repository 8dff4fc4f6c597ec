"""Store a state directory of the present format: `python -m tests.monitor.runtime.stored.make`.

Run it when the format is raised, and keep the older archives. Two pumps have their baselines and a third
is learning, in a checkpoint; further rows are in the journal alone.
"""

import asyncio
import tarfile
import tempfile
from pathlib import Path

from bsimon.monitor.storage.checkpoints import FORMAT
from tests.support.readings import readings
from tests.support.runtime import PUMPS, TABLE, post, running


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


async def make(folder):
    async with running(folder, PUMPS) as daemon:
        await post(daemon, TABLE[:1400], key="checkpointed")
        await post(daemon, readings(50, ("c",)))
    async with running(folder) as daemon:
        await post(daemon, TABLE[1400:1440], key="journalled")
        with tarfile.open(Path(__file__).with_name(f"state-{FORMAT}.tar.xz"), "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(make(Path(scratch)))
