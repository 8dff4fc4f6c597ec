"""Input to rows: has `inference` guess a layout and a schema, and `formats` decode by them.

    bytes -> tables (opening, text, messages) -> readings (interpreter) -> batches (driver)

`Decoder` does this for live input, and `read_file` for a file.
"""

from bsimon.monitor.reading.decoder import Decoder
from bsimon.monitor.reading.files import name_of, read_file, read_frame, read_table

__all__ = ["Decoder", "name_of", "read_file", "read_frame", "read_table"]
