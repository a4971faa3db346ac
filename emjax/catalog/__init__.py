"""The experiments: each turns its settings into a game, agents and phases for the engine."""
