"""Payload transformers, which take a whole message and give another."""
