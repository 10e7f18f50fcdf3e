"""One pass over one resource: observe, decide, act and report.

The operator and the simulator both run this. It is told the time, and reaches the outside only
through `shared.Shared`.
"""
