"""HTTP: ingest, queries, samples and the designer."""
