"""Measuring endpoints from the outside, as a client feels them."""


class CompareError(Exception):
    """Something that the user gave cannot be used. The message says what."""
