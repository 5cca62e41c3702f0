"""A stand-in for the CUDA driver and cuBLAS, which runs generated kernels on the CPU.

It models our reading of NVIDIA's manuals, and is no evidence of what a GPU does.
"""
