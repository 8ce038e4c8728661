"""Pipeline files of every family, read into one model."""

from rowlift.config.families import blank_pipeline, load_pipeline, load_pipeline_text
from rowlift.config.schemas import load_schema

__all__ = ["blank_pipeline", "load_pipeline", "load_pipeline_text", "load_schema"]
