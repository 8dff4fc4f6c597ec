"""Decodes bytes by a layout and a schema, and guesses neither.

bytes -> records (splitting) -> tables (delimited, json_records, uniform, influx, binary)
      -> readings (readings, cells, stamps) -> rows (clock, joining)
"""
