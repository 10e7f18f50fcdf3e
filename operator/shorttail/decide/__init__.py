"""The policy, as pure functions with no I/O and no clock. Start at `loop.decide`."""
