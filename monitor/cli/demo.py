"""`bsimon demo`."""

import click

from monitor.cli.serving import listen_option, run_daemon
from monitor.config.service import Config, MonitorConfig
from monitor.config.values import Address
from monitor.sources import simulated


@click.command("demo")
@listen_option
def command(listen: Address | None) -> None:
    """Run the daemon on a few simulated pumps. One develops a fault within a minute, and later recovers."""
    run_daemon(lambda: Config(monitors=(demo_monitor(),)), {"listen": listen}, _announce)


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


def _announce(url: str) -> None:
    click.echo(f"Open {url}")
    click.echo(
        f"{simulated.AILING_PUMP} starts to vibrate after about {simulated.FAULT_AFTER_SECONDS} s, "
        f"and recovers {simulated.FAULT_LASTS_SECONDS} s later.\n"
        "The very first start takes longer, because it compiles. Ctrl-C stops.",
        err=True,
    )
