"""Readers of users' own files: languages to measure, and objects to play with."""
