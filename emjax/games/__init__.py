"""Games: they split the objects and deal rounds."""
