"""What follows a confirmed change: its cause, its commit, a workaround and a smaller repro."""
