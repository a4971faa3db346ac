"""What any program needs: errors, paths, files, the terminal, digests and flags."""
