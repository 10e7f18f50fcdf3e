"""The VectorIndex resource: read replicas beside inference, and a read address for each region."""
