"""Steppers for any network that learns under the problem's equation: along the flow, or by gradient steps."""
