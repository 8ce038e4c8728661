"""Sources, destinations and formats of the user's own, each hosted by a worker of its own."""
