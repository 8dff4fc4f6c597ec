"""Which kind of runner a monitor gets."""

from monitor.daemon.runner import Runner

AnyRunner = Runner
new_runner = Runner
