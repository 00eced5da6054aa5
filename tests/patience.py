"""How long the tests wait."""

HUNG_SECONDS = 1800
"""Tells a hung run from a slow one, and checks no speed. On two busy cores, the longest takes up to half of it."""
