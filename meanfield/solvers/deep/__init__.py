"""Networks with two hidden layers or more: one network, and the limit of infinite width from ensembles."""
