"""The product as a user installs it: outside the checkout, in a folder that cannot be written."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv

from tests.support.daemon import RunningDaemon
from tests.support.programs import ROOT, require, run_bsimon
from tests.support.readings import FLAGS, monitor_yaml, readings

OFFLINE = ("--quiet", "--no-deps", "--no-build-isolation", "--no-index")


def run(*command, **options):
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, **options)


def repository_of_the_sources(folder):
    for name in ("core", "monitor", "src"):
        shutil.copytree(
            ROOT / name, folder / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in (".gitignore", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, folder)
    git = (require("git"), "-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Sources"]):
        run(*git, *arguments, cwd=folder, stdout=subprocess.DEVNULL)
    return folder


def install(requirement, prefix):
    """Into a new environment that borrows the dependencies of this one, but not its bsimon."""
    venv.create(prefix, clear=True, symlinks=True)
    (site,) = prefix.glob("lib/python*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    run(prefix / "bin/python", "-m", "pip", "install", *OFFLINE, "--ignore-installed", requirement)
    return site


def bound_by_permissions():
    """What to put before a command, since root may otherwise write anywhere."""
    if os.geteuid():
        return []
    return [require("setpriv"), "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


def replay_and_run(command, folder, **options):
    table = readings(fault_from=800).write_csv()
    replayed = run_bsimon("replay", "-", *FLAGS, "--alerts", "-", command=command, input=table, **options)
    assert replayed.returncode == 0, replayed.stderr
    assert '"firing"' in replayed.stdout

    (folder / "config.yaml").write_text("monitors:\n" + monitor_yaml())
    daemon = RunningDaemon(["run", str(folder / "config.yaml")], folder / "log", command, **options)
    try:
        daemon.wait_until_ready().post("/ingest/pumps", table)
        assert daemon.scrape().value("bsimon_alerting") == 1
        assert daemon.get("/").status == 200
        assert daemon.stop() == 0
    finally:
        daemon.kill()


def test_a_wheel_and_a_git_url_both_give_a_working_read_only_installation(tmp_path):
    """One test and one prefix, so that the kernels are compiled once, into the user's cache."""
    repository = repository_of_the_sources(tmp_path / "repository")
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", tmp_path, repository)
    prefix, cache = tmp_path / "prefix", tmp_path / "cache"
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("NUMBA_CACHE_DIR", "PYTHONPATH")
    }
    options = {"cwd": tmp_path, "env": inherited | {"XDG_CACHE_HOME": str(cache)}}

    for requirement in (next(tmp_path.glob("bsimon-*.whl")), f"git+{repository.as_uri()}"):
        site = install(requirement, prefix)
        assert {path.name.partition("-")[0] for path in site.iterdir()} == {"borrowed.pth", "bsimon"}
        where = "from bsimon import core, monitor; print(core.__file__, monitor.__file__)"
        assert (
            run_bsimon("-c", where, command=[prefix / "bin/python"], **options).stdout.count(str(site)) == 2
        )
        run("chmod", "-R", "a-w", site)
        try:
            replay_and_run([*bound_by_permissions(), prefix / "bin/bsimon"], tmp_path, **options)
        finally:
            run("chmod", "-R", "u+w", site)
        assert not list(site.rglob("*.nbi")), "the installation was written to"
