"""JSON and JSON Lines. Only `tables` imports Polars."""
