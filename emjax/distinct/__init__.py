"""Computes each distinct row of a batch once.

A batch of 1,024 rounds may have only 48 objects and 256 messages. An array that depends on the
object alone is then a table of 48 rows, in which each round looks up its own. So is whatever is
computed from it row by row. `each_row_once` follows such tables through a traced function.

| Module | Holds |
| --- | --- |
| `later.py` | Arrays that are planned, and computed only if they are needed |
| `tables.py` | An array as a table, and the keys by which its rows are looked up |
| `operations.py` | Along which axes each of JAX's operations treats its rows alike and apart |
| `applying.py` | One operation, on tables |
| `following.py` | A whole function, on tables |
"""

from emjax.distinct.following import each_row_once, known_below

__all__ = ["each_row_once", "known_below"]
