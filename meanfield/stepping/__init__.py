"""The one time loop, and the control of its steps."""
