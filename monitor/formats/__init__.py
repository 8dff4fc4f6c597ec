"""Decodes bytes into rows."""
