"""The engine that trains a grid of settings and seeds. It knows no game and no agent."""
