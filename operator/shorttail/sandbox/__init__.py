"""A real control plane on one Linux machine. Only the nodes and the model are stand-ins."""


class SandboxError(Exception):
    """The sandbox cannot go on. The message says why, and names the way out."""
