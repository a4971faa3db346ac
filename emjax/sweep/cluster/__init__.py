"""Several processes as one sweep, through `jax.distributed`. Only such a sweep loads this package.

Each trains its own groups on its own devices. One is the leader: it alone touches the work
directory, on behalf of them all. So they need no shared file system.
"""
