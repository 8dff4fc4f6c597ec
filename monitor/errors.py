"""The error that a user can mend."""


class UserError(Exception):
    """Bad usage, config or input. Its message is shown alone, and a command exits with status 2."""
