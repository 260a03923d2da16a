"""CUDA graphs on a CPU, so that PyTorch's real tree manager can run without a GPU.

Only the primitives under the manager are replaced: the private memory pool (`pool`), and the
capture and replay of a graph (`graph`). `install` puts them in place. It cannot show Triton
kernels, GPU layout choices, stream races, ops that are illegal in a capture, or host values that a
capture freezes.
"""
