"""A plan in words: status, conditions and Events. As pure as `decide`."""
