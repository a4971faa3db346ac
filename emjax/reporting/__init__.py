"""The report: figures and tables of what the store holds, on one page."""
