"""What is solved: the process, the network, the initial law, the rule and the dynamics."""
