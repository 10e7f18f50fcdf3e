"""`shorttail report`: what really happened, from the operator's metrics in Prometheus."""


class ReportError(Exception):
    """The report cannot be made as asked. The message names the cause and the fix."""
