"""A real HiveMQ, with its defaults but for listening on loopback and sending no usage statistics."""

import subprocess

from tests.support.maven import java
from tests.support.mosquitto import Broker

VERSION = "2025.5"
_CONFIG = """<hivemq>
<listeners><tcp-listener><port>{}</port><bind-address>127.0.0.1</bind-address></tcp-listener></listeners>
<anonymous-usage-statistics><enabled>false</enabled></anonymous-usage-statistics>
</hivemq>"""
_MAIN = """class Main {
    public static void main(String[] arguments) throws Exception {
        var here = java.nio.file.Path.of(".").toAbsolutePath();
        com.hivemq.embedded.EmbeddedHiveMQ.builder().withConfigurationFolder(here)
            .withDataFolder(here.resolve("data")).withExtensionsFolder(here.resolve("extensions"))
            .build().start().whenComplete((done, error) -> { if (error != null) System.exit(1); });
        Thread.currentThread().join();
    }
}"""


class HiveMQ(Broker):
    def _launch(self, **output):
        for name in ("data", "extensions"):
            (self.folder / name).mkdir(exist_ok=True)
        (self.folder / "config.xml").write_text(_CONFIG.format(self.port))
        (self.folder / "Main.java").write_text(_MAIN)
        command = java("hivemq", "com.hivemq", "hivemq-community-edition-embedded", VERSION)
        return subprocess.Popen([*command, "Main.java"], cwd=self.folder, **output)
