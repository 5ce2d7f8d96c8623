"""What is solved: the process, the network, the initial law, the learning rule, and their readers."""
