import os
import subprocess
import sys

import pytest

# Tests run in parallel, and BLAS threads would only fight over the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure(config):
    """Compile the kernels once before parallel workers start, or each would do so for itself."""
    if getattr(config.option, "numprocesses", None) and not hasattr(config, "workerinput"):
        print("Compiling the kernels, unless they are cached.", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "bsimon", "warm"], cwd=config.rootpath, check=False)


@pytest.fixture
def start_daemon(tmp_path):
    """Start `bsimon run` on a free port, with a config given as YAML, and wait until it is ready."""
    from tests.support.daemon import RunningDaemon

    started = []

    def start(config, **options):
        path = tmp_path / f"daemon-{len(started)}.yaml"
        path.write_text(config)
        started.append(RunningDaemon(["run", str(path)], tmp_path / f"daemon-{len(started)}.log", **options))
        return started[-1].wait_until_ready()

    yield start
    for daemon in started:
        daemon.kill()
