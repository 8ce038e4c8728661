"""The shape that nested or uneven records usually have, as a type for msgspec to decode them with.

A struct costs about two thirds as much to decode as a dict. It forgets the order of its keys, so it
serves only steps that make new records.
"""

from __future__ import annotations

from collections import Counter
from itertools import chain
from types import GenericAlias, NoneType
from typing import Any

import msgspec
from msgspec import UNSET, Raw

from rowlift.model.projection import Projection

_MOST_KEYS = 256
"""msgspec finds a key by a linear search, and an object with more keys is likely to be a map."""
_RARE = 0.03
"""A record is better decoded apart than given room in the type, for a class that is rarer."""
_TYPED = str, int, bool
"""The encoder never spells these longer than they were read. A fraction may be, so it stays raw."""


class Shape:
    """What the values at one path have been."""

    def __init__(self, read: Projection | None) -> None:
        self.read = read
        self._kinds: Counter[type] = Counter()
        self.members: dict[str, Shape] = {}
        self.item: Shape | None = None
        self.kind: Any = Raw
        """As of the last `type`: a class of struct, `list`, a class of scalar, or `Raw`."""

    def learn(self, values: list[Any]) -> None:
        """Take note of partly decoded values."""
        self._kinds.update(map(type, values))
        if self.read is None or self.read.everything:
            return
        objects = [it for it in values if type(it) is dict]
        for key in dict.fromkeys(chain.from_iterable(objects)):
            if key not in self.members and len(self.members) < _MOST_KEYS:
                self.members[key] = Shape(self.read.under(key))
            if member := self.members.get(key):
                member.learn([it[key] for it in objects if key in it])
        if lists := [it for it in values if type(it) is list]:
            self.item = self.item or Shape(self.read)
            self.item.learn(list(chain.from_iterable(lists)))

    @property
    def has_nulls(self) -> bool:
        return NoneType in self._kinds

    def may_lack(self, key: str) -> bool:
        return self.members[key]._kinds.total() < self._kinds[dict]

    def type(self) -> Any:
        """The type of the usual values. Raises ValueError for a key that a struct cannot have."""
        counts = [it for it in self._kinds.most_common() if it[0] is not NoneType]
        kinds = [kind for kind, count in counts if count >= _RARE * counts[0][1]]
        self.kind, entered = Raw, kinds and self.read and not self.read.everything
        if entered and kinds[0] is dict:
            names = {f"field_{at}": key for at, key in enumerate(self.members)}
            fields: list[Any] = [
                (name, self.members[key].type(), *[UNSET] * self.may_lack(key))
                for name, key in names.items()
            ]
            self.kind = msgspec.defstruct("Members", fields, rename=names, kw_only=True, gc=False)
            return self.kind | None if self.has_nulls else self.kind
        if entered and kinds[0] is list and self.item:
            self.kind, lists = list, GenericAlias(list, self.item.type())
            return lists | None if self.has_nulls else lists
        if len(kinds) == 1 and kinds[0] in _TYPED:
            self.kind = kinds[0]
            return self.kind | None
        return Raw
