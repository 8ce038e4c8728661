"""How parts and messages reach a destination, through outages and replays."""
