"""What names mean at one place in a record, and the random draws and clock that it is given."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import replace

from rowlift.generate.sql.nested import element_at
from rowlift.generate.sql.values import (
    DATE,
    DOUBLE,
    LONG,
    STRING,
    TIMESTAMP,
    Path,
    Value,
    constant,
    describe,
    each,
    fill,
    member,
    text,
    typed,
)
from rowlift.model.errors import PipelineError, nearest
from rowlift.model.tasks import FieldSpec
from rowlift.model.types import Type

ROW, KEY, NOW = Value("the_row", LONG), Value("the_key", LONG), Value("the_time", TIMESTAMP)
"""Columns beside the fields: the row's number, that number mixed with the seed, and the time."""
DRAW = Value("the_draw", LONG)
"""The row's number, or another if the row is being drawn again."""


class Scope(Struct, frozen=True):
    fields: Sequence[FieldSpec]
    path: Path
    """The path of the field being computed."""
    columns: dict[Path, Value]
    """Fields that are reached through structs alone. Each is passed as a column by itself."""
    read: set[Path]
    read_whole: set[Path]
    draws: Iterator[int]
    elements: dict[Path, Value] = {}
    """The current element of each array that the field is in."""
    parameters: dict[str, Value] = {}
    positions: tuple[Value, ...] = ()
    seed: object = None
    """The field's own seed, which replaces the run's."""

    def inside(self, position: Value, parameters: dict[str, Value]) -> Scope:
        positions = (*self.positions, position)
        return replace(self, positions=positions, parameters=self.parameters | parameters)

    def column(self, path: Path, type: Type) -> Value:
        new = Value(f"the_field_{len(self.columns)}_", type, origin=path)
        return self.columns.setdefault(path, new)

    def resolve(self, names: Sequence[str]) -> Value:
        if value := self.parameters.get(names[0].lower()):
            for name in names[1:]:
                value = self.member(value, name)
            return value
        if list(names) == ["__index_inc"]:
            return ROW
        names = [*self._holder(names[0]), *names]
        name, type = self._find(names[0], [(it.name, it.type) for it in self.fields], ())
        value = self.column((name,), type)
        self.read.add((name,))
        for name in names[1:]:
            value = self.member(self.elements.get(value.origin or (), value), name)
        return value

    def _holder(self, name: str) -> Path:
        """The struct that has a name: the record, or else the nearest one around the field."""
        known = {(path[:-1], path[-1].lower()) for path, _ in walk(self.fields)}
        around = [(), *(self.path[:depth] for depth in range(len(self.path) - 1, 0, -1))]
        return next((it for it in around if (it, name.lower()) in known), ())

    def member(self, value: Value, name: str) -> Value:
        """A member of a value. For an array, it is the array of its elements' members."""
        type, origin = value.type, value.origin
        if type.kind == "array":
            found = each(value, lambda element, _: self.member(element, name))
            return replace(found, origin=origin and (*origin, self._spelling(name, value)))
        if type.kind == "map":
            return replace(element_at(value, text(name)), origin=origin)
        if type.kind != "record":
            raise PipelineError(f'{describe(type)} has no member "{name}"')
        name, type = self._find(name, type.fields, origin or ())
        if origin is None:
            return member(value, name, type)
        path = (*origin, name)
        self.read.add(path)
        if self.columns.get(origin) is value:
            return self.column(path, type)
        return replace(member(value, name, type), origin=path)

    def _spelling(self, name: str, value: Value) -> str:
        return self._find(name, value.type.innermost.fields, ())[0]

    def _find(
        self, name: str, fields: Sequence[tuple[str, Type]], parent: Path
    ) -> tuple[str, Type]:
        alike = [field for field in fields if field[0].lower() == name.lower()]
        if alike:
            return next((field for field in alike if field[0] == name), alike[0])
        written = ".".join((*parent, name))
        everywhere = [path for path, _ in walk(self.fields)]
        elsewhere = (".".join(it) for it in everywhere if it[-1].lower() == name.lower())
        known = [name for name, _ in fields]
        close = nearest(name, known)
        if found := next(elsewhere, None):
            fix = f'did you mean "{found}"? Paths start at the top of the record'
        elif close:
            fix = f'did you mean "{".".join((*parent, close))}"?'
        else:
            fix = f"use one of: {', '.join(known)}; text needs 'quotes'"
        raise PipelineError(f'there is no field "{written}"', fix)

    def bits(self, seed: Value | None = None, part: int = 0) -> Value:
        """64 random bits, distinct for each call, row and element.

        `seed` replaces the run's seed.
        """
        call = constant(seed, "the seed") if seed else (self.seed or self.path, next(self.draws))
        row = DRAW if seed or self.seed else KEY
        sql = f"hash(xor(hash({row.sql}), {mixed((call, part))}::UBIGINT))"
        for position in self.positions:
            sql = f"hash(xor({sql}, {position.sql}::UBIGINT))"
        return Value(sql)


def walk(fields: Sequence[FieldSpec], parent: Path = ()) -> Iterator[tuple[Path, FieldSpec]]:
    """Yield each field with its path, but not the members of a field that `sql` fills."""
    for field in fields:
        yield (*parent, field.name), field
        if field.sql is None:
            yield from walk(field.children, (*parent, field.name))


def mixed(seed: object) -> int:
    return int.from_bytes(blake2b(repr(seed).encode(), digest_size=8).digest()) >> 1


def _rand(scope: Scope, seed: Value | None = None) -> Value:
    return _fraction(scope.bits(seed))


def _fraction(bits: Value) -> Value:
    return fill(f"($0 >> 11)::DOUBLE / {2**53}::DOUBLE", DOUBLE, bits)


def _randn(scope: Scope, seed: Value | None = None) -> Value:
    draws = (_fraction(scope.bits(seed, part)) for part in (1, 2))
    return fill("sqrt(-2 * ln(1 - $0)) * cos(2 * pi() * $1)", DOUBLE, *draws)


def _uuid(scope: Scope) -> Value:
    """A random UUID of version 4."""
    high = f"($0 & {0xFFFFFFFFFFFF0FFF}::UBIGINT | {0x4000}::UBIGINT)::UHUGEINT"
    low = f"($1 >> 2 | {1 << 63}::UBIGINT)::UHUGEINT"
    return fill(
        f"(({high} << 64::UHUGEINT) | {low})::UUID::VARCHAR", STRING, scope.bits(), scope.bits()
    )


def _shuffle(scope: Scope, elements: Value) -> Value:
    order = each(elements, lambda _, position: scope.inside(position, {}).bits())
    return fill("list_select($0, list_grade_up($1))", elements.type, elements, order)


SUPPLIED: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(("rand", "random"), _rand),
    "randn": _randn,
    "uuid": _uuid,
    "shuffle": _shuffle,
    "monotonically_increasing_id": lambda scope: ROW,
    **dict.fromkeys(("current_date", "curdate"), lambda scope: typed(NOW, DATE)),
    **dict.fromkeys(("current_timestamp", "now", "localtimestamp"), lambda scope: NOW),
}
