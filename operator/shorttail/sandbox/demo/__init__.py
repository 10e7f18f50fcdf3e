"""`make demo`: one story, told on the sandbox and checked as it goes."""
