"""The work directory: its manifest, checkpoints, results and languages."""
