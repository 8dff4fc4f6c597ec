"""Java servers for the tests, fetched with Maven into the user's cache."""

import os
import subprocess
import tempfile
from pathlib import Path

from tests.support.programs import require

_POM = """<project><modelVersion>4.0.0</modelVersion>
<groupId>bsimon</groupId><artifactId>server</artifactId><version>0</version>
<dependencies><dependency>
<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>
</dependency></dependencies></project>"""


def java(name, group, artifact, version):
    """The start of a command that has the artifact and its dependencies on its class path."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "bsimon-tests")
    folder = cache / f"{name}-{version}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            Path(work, "pom.xml").write_text(_POM.format(group, artifact, version))
            fetch = [require("mvn"), "-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=jars"]
            subprocess.run(fetch, cwd=work, check=True)
            Path(work, "jars").rename(folder)
    return [require("java"), "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{folder}/*"]
