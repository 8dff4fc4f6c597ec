"""Input to rows: has `inference` guess a schema, and `formats` decode by it.

`Decoder` does this for live input, and `read_file` for a file.
"""

from bsimon.monitor.reading.decoder import Decoder
from bsimon.monitor.reading.files import name_of, read_file, read_frame, read_table

__all__ = ["Decoder", "name_of", "read_file", "read_frame", "read_table"]
