"""`shorttail replay`: the operator's own `decide` on past traffic, beside other autoscalers."""


class ReplayError(Exception):
    """The replay cannot be run as asked. The message names the cause and the fix."""
