"""The functions and commands that users call. Each joins the folders below it."""
