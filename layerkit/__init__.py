"""Keras's API for convolutional networks."""
