"""Stand-in nodes. A container is a local process, with a network and mounts of its own."""
