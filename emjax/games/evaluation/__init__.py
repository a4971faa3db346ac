"""How each kind of game scores its agents in testing, and what it keeps of their language."""
