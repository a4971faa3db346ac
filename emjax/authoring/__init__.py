"""What an experiment is written with, and `assemble`, which makes a `Job` of one."""
