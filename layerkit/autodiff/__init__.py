"""Tensors, variables, the tape that records ops on them, and the symbolic tensors that graphs are built from."""
