"""A simulated vLLM: its API, metric names and queueing, with sleeps in place of a GPU."""
