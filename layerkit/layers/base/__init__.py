"""`Layer`, and what layers are made of."""
