"""Upwind discontinuous Galerkin for the Vlasov equation. The only package that imports DOLFINx."""

import os

# Importing DOLFINx starts PETSc, whose own handler would turn a scheduler's SIGTERM into a crash.
os.environ["PETSC_OPTIONS"] = f"{os.environ.get('PETSC_OPTIONS', '')} -no_signal_handler".lstrip()
