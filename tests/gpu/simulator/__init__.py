"""A simulated GPU: the real CuPy and the real cuDNN, with stand-ins where they would reach the hardware.

    pytest -p tests.gpu.simulator.plugin tests/gpu -m gpu

CuPy's kernels and ours are compiled by the host's C++ compiler and run one thread at a time. cuBLAS, cuSOLVER, sorts
and cuDNN's execution calls are computed in NumPy. So values are real, but nothing is learnt of speed, of races or of
NVIDIA's own code. It cannot be undone, and so takes a process of its own.
"""
