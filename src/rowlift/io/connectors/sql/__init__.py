"""What the two databases share, as sources and as destinations, and where they differ."""
