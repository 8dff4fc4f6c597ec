"""The sizes past which input is refused. All lie far above real use."""

RECORD_BYTES = 1 << 20
NESTING = 16
COLUMNS = 2048
"""Of a table, of all JSON records together once flattened, and of the tags of a long table."""
HEAD_LINES = 200
"""How many lines are searched for the header and the first row."""
CELL_LINES = 20
"""Over how many lines a quoted cell may run."""
HELD_READINGS = 2_000_000
"""Streams times tags, for which a long table's last values are kept."""
ENVELOPE_BYTES = 1 << 27
"""A JSON object that wraps all the records of a file."""
