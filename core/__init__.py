"""Numerics: arrays in, arrays out. No IO, clock, config, logging or threads."""
