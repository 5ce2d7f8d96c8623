"""Upwind discontinuous Galerkin for the Vlasov equation. The only package that imports DOLFINx."""
