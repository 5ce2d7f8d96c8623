"""How far a network of finite width, step and batch will be from the PDE."""

from meanfield.analysis.finite_size.prediction import FiniteSize, finite_size

__all__ = ["FiniteSize", "finite_size"]
