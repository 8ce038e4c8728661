"""Delta and Iceberg tables. `sink.py` and `source.py` serve both, through a `LakeTable`."""
