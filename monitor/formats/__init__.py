"""Bytes to rows.

    bytes -> records (lines, json_spread) -> columns (delimited, json_records, influx, binary)
          -> readings (roles, cells, stamps) -> rows (clock, joining)

`Decoder` does this for live input, and `read_file` for a file.
"""

from bsimon.monitor.formats.decoder import Decoder
from bsimon.monitor.formats.files import read_file, read_frame, read_table

__all__ = ["Decoder", "read_file", "read_frame", "read_table"]
