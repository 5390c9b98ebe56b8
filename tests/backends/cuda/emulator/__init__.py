"""GPUs made of software: a stand-in for NVIDIA's driver that runs the kernels' LLVM IR on the CPU.

Everything above the driver is real: fastreg, Numba's compiler and arrays, and NVIDIA's bindings.
"""
