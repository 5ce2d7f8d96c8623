"""The density that a finite-element run stored, and what is read from it."""
