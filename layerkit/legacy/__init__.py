"""Keras's names that layerkit's own modules do not have. Each works, or raises an error that says what to do.

The tables are in `old_names` and `keras_names.txt`, and are read only once a name has been missed.
"""
