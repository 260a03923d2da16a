"""Inductor's Triton kernels on a CPU, through Triton's own interpreter.

`decisions` has inductor generate what it would for a GPU, and `launch` runs that. `language` and
`libdevice` mend the interpreter, and `memory` checks each access. It cannot show races between
threads, the GPU's own rounding, float8, or the decompositions and passes that only a GPU gets.
"""
