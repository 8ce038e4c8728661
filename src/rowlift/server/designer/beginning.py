"""The beginning of a sample's files, read once for the many previews that follow edits."""

from __future__ import annotations

from rowlift.io.files.stamps import stamp_if_present
from rowlift.model.specs import Limits
from rowlift.runtime.dry_runs.head import FirstRecords
from rowlift.runtime.endpoints import Inputs


class Beginning:
    def __init__(self) -> None:
        self._about: object = None
        self.records: FirstRecords | None = None

    def of(self, inputs: Inputs, limits: Limits, records: int) -> FirstRecords:
        about = inputs.endpoint.parameters, stamps(inputs), limits, records
        if not self.records or about != self._about:
            self.release()
            self._about = about
            self.records = FirstRecords(inputs.open, limits, records, keep_open=bool(inputs.paths))
        return self.records

    def release(self) -> None:
        if self.records:
            self.records.release()
        self.records = None


def stamps(inputs: Inputs) -> list[object]:
    """Stamps of the input files, which differ once any of them has changed."""
    # What has no stamp, such as an object in a bucket, may always have changed.
    return [(path, stamp_if_present(path) or object()) for path in inputs.paths]
