"""Pictures of the measure ν_t on planes of Θ."""
