"""The sizes past which input is refused. All lie far above real use."""

RECORD_BYTES = 1 << 20
ENVELOPE_BYTES = 1 << 27
"""A JSON object that wraps all the records of a file."""
BODY_RECORDS = 4_000_000
"""The lines, the JSON objects or the JSON arrays of one request."""
NESTING = 16
COLUMNS = 2048
"""Of a table, or of a record once flattened."""
READINGS = 1024
"""Of one record, or the sensors of one stream of a long table, unless some are chosen."""
SHAPES = 2000
"""Headers, or shapes of stamps, in one block of input."""
KEYS = 32_000
"""Of all the JSON records in one block of input."""
HEAD_LINES = 20_000
"""How many lines are searched for the main table."""
CELL_LINES = 20
"""Over how many lines a quoted cell may run."""
HELD_READINGS = 2_000_000
"""The sensors of all streams together, for which a long table's last values are kept."""
STREAMS = 200_000
"""For how many streams a layout is remembered. Past that, the oldest is inferred anew."""
KEY_CHARACTERS = 256
"""That are remembered of each key, so that input cannot fill the memory."""


def is_dense(places: int, cells: int) -> bool:
    """Whether a table of so many places is small, or a fair way to hold so many cells."""
    return places <= max(1 << 18, 4 * cells)
