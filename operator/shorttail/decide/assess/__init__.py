"""What is true of each pool: its verdicts, its load, its capacity and what is wrong with it."""
