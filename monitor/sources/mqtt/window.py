"""Notices that the broker's limit on unacknowledged messages is what holds them up.

A broker does not state that limit, and queues and then drops what exceeds it without telling the subscriber.
"""

PERIOD_SECONDS = 1.0
FULL_SHARE = 0.6
FULL_PERIODS = 5
_LEAST_IN_FLIGHT = 5


class WindowGauge:
    """Compares the mean number of messages in flight with the most that the broker has ever let stand.

    The mean follows from Little's law. When it comes near that peak, acknowledgements are held back once,
    for twice a message's time in flight. A broker with room then raises the peak, and one without cannot.
    """

    def __init__(self, now: float) -> None:
        self.peak = 0
        self.full_seconds = 0.0
        """For how long, in all, the window has stayed full."""
        self._began_at, self._count, self._flight_seconds = now, 0, 0.0
        self._full_periods = 0

    @property
    def stays_full(self) -> bool:
        return self._full_periods >= FULL_PERIODS

    def observe(self, flight_seconds: list[float], unacknowledged: int, now: float) -> float:
        """Of messages about to be acknowledged: for how long each will have taken a place in the window.

        Returns for how long to hold them back, which is mostly 0.
        """
        self.peak = max(self.peak, unacknowledged)
        self._count += len(flight_seconds)
        self._flight_seconds += sum(flight_seconds)
        if now - self._began_at < PERIOD_SECONDS or not self._count:
            return 0.0
        period = now - self._began_at
        in_flight, flight = self._flight_seconds / period, self._flight_seconds / self._count
        self._began_at, self._count, self._flight_seconds = now, 0, 0.0
        is_full = in_flight >= max(_LEAST_IN_FLIGHT, FULL_SHARE * self.peak)
        self._full_periods = self._full_periods + 1 if is_full else 0
        self.full_seconds += period * self.stays_full
        pause = min(2 * flight, PERIOD_SECONDS) if self._full_periods == 2 else 0.0
        self._began_at += pause  # The pause itself empties the window, so it is left out.
        return pause
