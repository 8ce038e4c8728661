"""File formats. Python code defines each one; a fast codec vouches for a chunk or declines it."""
