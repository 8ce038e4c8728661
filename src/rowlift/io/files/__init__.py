"""Bytes in and out: local files, pipes and objects, plain or compressed."""
