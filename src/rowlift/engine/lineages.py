"""Where each record of a part came from."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from rowlift.model.flow import Lineage


class Lineages(Sequence[Lineage]):
    """The lineages of a part's records. Each is built on demand, since most are never read."""

    def __init__(self, origins: Any, children: list[tuple[int, ...]] | None = None) -> None:
        """`origins` is a range, a list or a Polars series. No `children` means no fan-out."""
        self._origins, self._children = origins, children

    @property
    def origins(self) -> Any:
        if isinstance(self._origins, bytes):
            self._origins = pickle.loads(self._origins)
        return self._origins

    def __reduce__(self) -> tuple[Any, ...]:
        # The origins are unpickled on first use, since a series would make the supervisor import
        # Polars.
        packed = self._origins if isinstance(self._origins, bytes) else pickle.dumps(self._origins)
        return Lineages, (packed, self._children)

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, position: Any) -> Any:
        if isinstance(position, slice):
            return [self[it] for it in range(len(self))[position]]
        return self.origins[position], self._children[position] if self._children else ()

    def __iter__(self) -> Iterator[Lineage]:
        return zip(self.origins, self._children or repeat(()), strict=False)
