"""Train a user's network again from its own frames, as declared or with a fault."""
