"""The running operator: watches, the work queue, and the loop around `decide`."""
