"""Takes accepted messages through their pipelines to their destinations, and loses none."""
