"""Keras 0.x, 1.x, 2.x and tf.keras, translated into the configs and arrays of Keras 3."""
