"""What is done about a bad pod or a new revision, within one pool."""
