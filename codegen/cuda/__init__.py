"""CUDA from the same plan as C: flat kernels, library products and one kernel for each loop."""
