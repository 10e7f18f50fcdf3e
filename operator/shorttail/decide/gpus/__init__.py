"""Shares a fixed number of GPUs between models."""
