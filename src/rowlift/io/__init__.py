"""Files and object stores, formats, connectors, the store and the rejects file."""
