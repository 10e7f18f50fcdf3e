"""Which request goes to which pod, and when. The front door and the simulator both run this."""
