"""A pool on a Ray cluster. Each of its actors supervises one ordinary worker process."""
