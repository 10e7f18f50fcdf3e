"""What the reports have in common: tables for a terminal, HTML pages, and their plots."""
