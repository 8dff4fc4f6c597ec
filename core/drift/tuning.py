"""Every number of the method that was chosen by trial. `benchmarks/ablation.py` shows what each is worth."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Limits.
    episodes: float = 6.0
    """An episode is a day, or this part of a younger stream's life."""
    memory: float = 40.0
    """For about how many episodes a peak counts."""
    pooled: float = 22.0
    """The limit of a mean over all sensors risks this many times the budget, since its alerts are short."""
    pooled_floor: float = 1.5
    """And it is at least this, over the fourth root of their number, which steady noise does not reach."""
    few_episodes: float = 2.0
    """A limit's margin is twice as wide after only this many episodes."""
    few_rows: float = 310.0
    """Likewise after only this many rows."""
    scatter: float = 0.5
    """Peaks scatter by at least this part of their mean, over the root of their number."""
    white_scatter: float = 0.2
    """The same for the long averages of a signal whose rows are nearly independent."""
    order_scatter: float = 2.0
    """The same for the regimes' order, whose waiting times have long tails."""
    record: float = 1.1
    """A limit is at least this multiple of the furthest peak that is remembered."""
    symmetry: float = 0.4
    """And at least this part of the limit on the other side."""
    wander: float = 40.0
    """A signal that wandered throughout its baseline may at first go this many of its deviations."""
    trifle: float = 0.05
    """A shift of less than this part of a sensor's range is no fault."""
    noise_trifle: float = 0.02
    trusted: float = 0.03
    """In days. A longer average follows the seasons, so its own peaks are no guide to its limit."""
    lasting: float = 0.68
    """Its limit is this part of the shortest average's."""
    follow: float = 0.1
    """The part of the way to an episode's mean that a signal's centre goes."""
    frozen: float = 2.0
    """A centre has left the baseline at this multiple of the furthest mean of one of its episodes."""

    # Incidents.
    proof: float = 10.0
    """A sensor is told of once it has been at twice its limit for this many minutes, or nearer for longer."""
    hold: float = 0.85
    """The share of its limit that a signal must keep for an alert to stand."""
    agreement: float = 0.3
    """An average counts only while the next shorter one is at least this part of it."""
    patience: float = 16.0
    """Rows of calm that end an alert, or those of half an hour if they are fewer."""
    relapse: float = 4.0
    """An incident that comes back within this multiple of its calm needs a longer one."""
    brief: float = 0.04
    """An incident shorter than this part of an episode is kept out of experience."""
    worse: float = 1.25
    """Growth by this factor restarts the wait for an incident to settle."""
    settle: float = 1 / 3
    """That wait, in days. It grows to a day for an incident that took hours to get so bad."""
    growth: float = 1.0
    """So does a rise of its mean between the halves of that wait, by this part of its narrowest limit."""
    main: float = 0.25
    """Only lanes that reached this part of its worst can prolong that wait."""
    subsided: float = 0.1
    """An incident that has fallen to this part of its worst waits a quarter as long."""
    severalfold: float = 3.0
    """Growth by this factor is told."""
    further: float = 1.5
    """A further sensor is told of at this multiple of its limit."""

    # Signals.
    parted: float = 3.0
    """Regimes get models of their own if the typical sensor spreads this many times less within them."""
    parted_briefly: float = 1.2
    """The same for a baseline of under a week, or visits of under an hour. Otherwise weather and habit make
    regimes that do not last.
    """
    lone: float = 1.5
    """A sparse row stands for so long that even a lone one counts: for up to this many limits, of which the
    shortest average takes half."""
    track: float = 64.0
    """Rows over which a sensor's recent level is averaged."""
    daily: float = 0.5
    """A sensor has a daily round if that leaves at most this part of its variance."""
    stuck: float = 9.0
    """Repeats that are never a fault."""
    curve: float = 0.8
    """A curve must leave at most this part of a straight line's error."""
    last_row: float = 0.9
    """Likewise a prediction from two sparse rows, of the error of that from one."""
    nats: float = 0.7
    """What the limit of a cumulative sum has beyond the log of its share of the budget."""
    handicap: float = 1.5
    """What an alternative that matters less has on top of that."""
    quick: float = 0.2
    """That limit grows once a day holds more rounds of the regimes than 1 over this."""


TUNING = Tuning()
