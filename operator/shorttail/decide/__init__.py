"""Pure decisions. Start at `loop.decide`: it has no I/O, and is told the time."""
