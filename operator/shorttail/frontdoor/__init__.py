"""The optional request path. The operator deploys it, and never imports it."""
