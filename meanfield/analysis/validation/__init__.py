"""Judge a user's own particle simulation. docs/validate.md describes the method."""

from meanfield.analysis.validation.judge import validate
from meanfield.analysis.validation.outcome import Validation

__all__ = ["Validation", "validate"]
