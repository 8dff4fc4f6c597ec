"""Guesses, from a sample, what `formats` must be told, and checks the guess.

Where the records are:  text_format, layout (main_table, survey), nesting
What the columns mean:  columns (time_columns, hints), stream by stream in schemas and dates
Whether that can be so: series (machines or sensors in one stream), values, order
"""
