"""How kernels are compiled and run: the one Numba decorator, vector instructions and threads."""
