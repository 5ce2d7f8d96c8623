"""The lazy limit, in which no neuron moves."""
