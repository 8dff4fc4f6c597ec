"""Errors whose message is shown to a user."""


class UserError(Exception):
    """Bad usage, config or input. Its message is shown alone, and a command exits with status 2."""


class Unavailable(Exception):
    """A monitor cannot do it now. The message is fit for a user."""
