"""The terms that do not depend on the drive: weight decay and diffusion.

Each states its weak form as `Coefficients` at the quadrature points. Their sum is folded into small tables for each
cell of w and each interval of a, which one piece of the kernel applies. No matrix of the whole mesh is formed.
"""
