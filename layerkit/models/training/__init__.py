"""`compile`, the steps and the loops."""
