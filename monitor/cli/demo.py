"""`bsimon demo`."""

import signal
import sys

import click
from pydantic import ValidationError

from bsimon.monitor.cli.serving import listen_option, run_daemon
from bsimon.monitor.config.load import describe_error
from bsimon.monitor.config.service import Config, MonitorConfig
from bsimon.monitor.config.values import Address
from bsimon.monitor.errors import UserError
from bsimon.monitor.sources import simulated
from bsimon.monitor.sources.mqtt import MqttSource

TOPIC = "bsimon-demo/pumps"


@click.command("demo")
@listen_option
@click.option("--publish", metavar="mqtt://HOST:PORT", help=f"Run no daemon, and publish to {TOPIC} there.")
def command(listen: Address | None, publish: str | None) -> None:
    """Run the daemon on a few simulated pumps. One develops a fault within a minute, and later recovers."""
    if publish is None:
        run_daemon(lambda: Config(monitors=(demo_monitor(),)), {"listen": listen}, _announce)
    elif listen:
        raise click.UsageError("--publish runs no daemon, so --listen has no use")
    else:
        _publish(publish)


def demo_monitor() -> MonitorConfig:
    monitor = MonitorConfig.model_validate(
        {
            "name": "pumps",
            "source": {"type": "http"},
            "fields": {"time": "time", "key": "pump"},
            "baseline": {"size": simulated.HISTORY_ROWS},
            "window": {"size": 500, "step": simulated.BLOCK_ROWS},
        }
    )
    return monitor.model_copy(update={"source": simulated.SimulatedSource()})


def _publish(url: str) -> None:
    try:
        broker = MqttSource.model_validate({"type": "mqtt", "url": url, "topic": TOPIC})
    except ValidationError as failure:
        raise UserError(f"--publish: {describe_error(failure.errors()[0])}") from None
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    from bsimon.monitor.cli.publishing import publish_plant

    publish_plant(broker)


def _announce(url: str) -> None:
    click.echo(f"Open {url}")
    click.echo(
        f"{simulated.AILING_PUMP} starts to vibrate after about {simulated.FAULT_AFTER_SECONDS} s, "
        f"and recovers {simulated.FAULT_LASTS_SECONDS} s later. Ctrl-C stops.",
        err=True,
    )
