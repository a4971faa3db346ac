"""The experiments. Each is its settings, and a short method for each part that they choose."""
