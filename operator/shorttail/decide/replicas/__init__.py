"""How many replicas are needed, in which pools, and which of them are granted."""
