"""Makes a dry run reject the records that a run could not write in its files' formats."""

from __future__ import annotations

import os
import tempfile

from msgspec import Struct
from msgspec.structs import replace

from rowlift.catalog import Catalog
from rowlift.io.connectors.file import default_format
from rowlift.model.errors import PipelineError
from rowlift.model.flow import Columnar, Encoder, Part, Shape
from rowlift.model.specs import Endpoint, Limits
from rowlift.model.types import Row
from rowlift.runtime.endpoints import redirected


class _Refusing(Struct, frozen=True):
    """Gives `shown` only the records that `real` takes."""

    real: Encoder
    shown: Encoder

    def encode(self, records: list[Row] | Columnar, shape: Shape) -> Part:
        refused = dict(self.real.encode(records, shape).refused)
        rows = records if isinstance(records, list) else records.rows()
        taken = [position for position in range(len(rows)) if position not in refused]
        part = self.shown.encode([rows[position] for position in taken], shape)
        refused |= {taken[position]: problem for position, problem in part.refused}
        return replace(part, refused=sorted(refused.items()))


def refusing_as(
    endpoint: Endpoint, catalog: Catalog, limits: Limits, shape: Shape, shown: Encoder
) -> Encoder:
    """An encoder that refuses what the file's format would. Other destinations are not checked."""
    parameters = endpoint.parameters
    if endpoint.type != "file":
        return shown
    path = str(parameters.get("path", "-"))
    format, name = parameters.get("format") or default_format(path), "output"
    name += "/" if path.endswith("/") else ""
    with tempfile.TemporaryDirectory() as folder:
        stand_in = redirected(endpoint, os.path.join(folder, name), format)
        try:
            sink = catalog.open_sink(stand_in, shape, limits)
        # The steps can be shown while the destination is unfinished, or lacks a secret.
        except PipelineError:
            return shown
        sink.abort()
    return _Refusing(sink.encoder, shown)
