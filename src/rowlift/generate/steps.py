"""Puts a step's count, groups, keys and links together into its records."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec.structs import replace

from rowlift.generate.draws import Draws, Values, key_of, numbers
from rowlift.generate.fields import Context, source_of, values_of
from rowlift.generate.groups import Groups, children_of, sizes_of
from rowlift.generate.links import Link
from rowlift.generate.options import OptionMap
from rowlift.generate.paths import (
    Fields,
    Path,
    arrays_above,
    edited,
    find,
    is_under,
    walk,
    without,
)
from rowlift.generate.records import Keys, OpenJudge, RowGenerator, Unit
from rowlift.generate.unique_sampler import UniqueKey
from rowlift.model.tasks import Count, FieldSpec, StepSpec


class StepRecords:
    """A step's records.

    Fields that a group shares come from a hidden table with a row per group.
    """

    def __init__(
        self,
        step: StepSpec,
        fields: Fields,
        context: Context,
        scratch: str | None,
        links: Sequence[Link],
        parent_keys: Sequence[UniqueKey],
        judge: OpenJudge | None,
    ) -> None:
        """`links` point from the step to its parents, and its children point at `parent_keys`."""
        self._step, self._links, self._context = step, links, context
        self._options, self._linked = OptionMap.of(step), [it for k in links for it in k.fields]
        if len(set(self._linked)) < len(self._linked):
            raise links[-1].error("a field cannot be filled by two foreign keys", "remove one")
        self._fields = fields
        primary = self._primary_key()
        keyed = [path for key in (*primary, *parent_keys) for path in key.paths]
        combined, self._shared = self._combined(), self._named_by_per_field()
        self._drop_nulls(keyed, "on a key")
        self._drop_nulls(combined, 'with "allCombinations"')
        fields = self._fields
        for link in links:
            counts_rows = link.reference.nullability or link.patterns > 1
            if counts_rows and any(arrays_above(fields, path) for path in link.fields):
                cause = 'a key inside an array takes no "nullability" or "all-combinations"'
                raise link.error(cause, 'for nulls, give the field "enableNull"')
        self._shared += [it for it in combined if self._shared and not is_under(it, self._shared)]
        of_groups = [it for it in links if any(is_under(at, self._shared) for at in it.fields)]
        self._shared += [
            at for it in of_groups for at in it.fields if not is_under(at, self._shared)
        ]
        self._leader = self._leading(of_groups)
        groups = self._groups(combined)
        if primary and groups.sizes.most > 1 and self._is_shared(primary[0].paths):
            cause = "the rows of a perField group would share their primary key"
            raise self._options.error("", cause, "mark a field that varies isPrimaryKey too")
        # Keys that a step only passes on from its parent may repeat. Its children see each once.
        own_keys = [key for key in parent_keys if not set(key.paths) <= set(self._linked)]
        constraints = [*primary, *self._unique_fields(), *own_keys]
        # Groups that follow a parent or a combination are told apart by that.
        if (per_field := step.count.per_field) and not (of_groups or combined):
            constraints.append(UniqueKey(tuple(self._shared), per_field.place, "groups"))
        given = [self._unit(link, groups) for link in links if link not in of_groups]
        if self._shared:
            heads = RowGenerator(
                step.name,
                fields,
                single := Groups(groups.count),
                replace(context, key=key_of(context.key, "groups")),
                scratch,
                given=[self._unit(link, single) for link in of_groups],
                constraints=[it for it in constraints if self._is_shared(it.paths)],
                combined=combined,
            )
            given += _by_group(self._shared, heads.keys(self._shared))
        self.records = RowGenerator(
            step.name,
            fields,
            groups,
            replace(context, by_group=bool(self._shared)),
            scratch,
            given=given,
            constraints=[it for it in constraints if not self._is_shared(it.paths)],
            combined=() if self._shared else combined,
            judge=judge,
        )

    def keys(self, paths: Sequence[Path]) -> Keys:
        """The distinct keys at these paths."""
        may_repeat = self._is_shared(paths) or not set(paths).isdisjoint(self._linked)
        return self.records.keys(paths, distinct=may_repeat)

    def _drop_nulls(self, paths: Sequence[Path], why: str) -> None:
        """Turn off `enableNull` on these fields, and on the structs around them."""

        def never_null(path: Path, field: FieldSpec) -> FieldSpec:
            if not any(is_under(it, [path]) for it in paths):
                return field
            if OptionMap.of(field).flag("enableNull"):
                OptionMap.of(field).note_idle(self._context.warn, "enableNull", why)
            return without(field, "enableNull")

        self._fields = edited(self._fields, never_null)

    def _is_shared(self, paths: Sequence[Path]) -> bool:
        return all(is_under(path, self._shared) for path in paths)

    def _marked(self, option: str) -> dict[Path, FieldSpec]:
        return {path: it for path, it in walk(self._fields) if OptionMap.of(it).flag(option)}

    def _unique_fields(self) -> list[UniqueKey]:
        marked = self._marked("isUnique").items()
        return [UniqueKey((path,), field.place_of("isUnique")) for path, field in marked]

    def _primary_key(self) -> list[UniqueKey]:
        places = {
            at: it.place_of("isPrimaryKey") for at, it in self._marked("isPrimaryKey").items()
        }
        paths = [find(self._fields, ".".join(at), self._step.name, it) for at, it in places.items()]
        return [UniqueKey(tuple(paths), places[paths[0]])] if paths else []

    def _named_by_per_field(self) -> list[Path]:
        if not (per_field := self._step.count.per_field):
            return []
        if not (names := per_field.field_names):
            raise self._options.error("", '"perField" names no field', 'list some in "fieldNames"')
        return [find(self._fields, name, self._step.name, per_field.place) for name in names]

    def _combined(self) -> list[Path]:
        if not self._options.flag("allCombinations"):
            return []
        paths = [
            path
            for path, field in walk(self._fields)
            if source_of(field) == "oneOf" and path not in self._linked
            if not (field.type.item or arrays_above(self._fields, path))
        ]
        if not paths:
            cause = "no field has a oneOf to combine"
            raise self._options.error("allCombinations", cause, "give one a oneOf, or remove it")
        return paths

    def _leading(self, of_groups: Sequence[Link]) -> Link | None:
        """The link whose parents get a group of children each."""
        counted = [link for link in self._links if link.reference.cardinality]
        for link in counted[1:]:
            text = f'an earlier foreign key sets the count of step "{self._step.name}"'
            self._context.warn(
                f'this "cardinality" only spreads the children: {text}', link.reference.target.place
            )
        leader = next(iter([*counted, *of_groups]), None)
        if leader and self._options.flag("allCombinations"):
            raise leader.error("this and allCombinations both set the count", "remove one")
        return leader

    def _groups(self, combined: Sequence[Path]) -> Groups:
        count, per_field, warn = self._step.count, self._step.count.per_field, self._context.warn
        key, sizes = key_of(self._context.key, "count"), None
        totals = sizes_of(OptionMap("count", count.options, count.place), count.records, warn)
        total = int(totals.draw(Draws.of(numbers(0, 1)).fork(key))[0])
        if combined:
            specs = dict(walk(self._fields))
            sized = [values_of(specs[path], path, self._context).size for path in combined]
            if not (total := math.prod(sized)):
                cause = "allCombinations cannot be used with edge cases"
                raise self._options.error("allCombinations", cause, "remove one")
            if count.options or count.records not in (total, Count().records):
                warn(f'"allCombinations" sets the count of step "{self._step.name}"', count.place)
        elif self._links:
            link = self._leader or self._links[0]
            asked, total = (
                total,
                max(link.parents.count, link.patterns if link.parents.count else 0),
            )
            if asked not in (total, Count().records):
                warn(f'its foreign key sets the count of step "{self._step.name}"', count.place)
        if self._leader and (cardinality := self._leader.reference.cardinality):
            sizes = children_of(cardinality, self._leader.reference.target.place, warn)
            total = self._leader.parents.count
            if per_field:
                warn('the count of "perField" has no effect beside "cardinality"', per_field.place)
        elif per_field:
            options = OptionMap("perField", per_field.options, per_field.place)
            sizes = sizes_of(options, per_field.count, warn)
        return Groups(total, sizes, key_of(key, "sizes"), count.place or self._step.place)

    def _unit(self, link: Link, groups: Groups) -> Unit:
        in_order = link is self._leader
        specs = dict(walk(self._fields))
        link = replace(link, fields={path: specs[path] for path in link.fields})
        return link.unit(groups.rows, in_order=in_order, one_each=groups.sizes.most == 1)


def _by_group(paths: Sequence[Path], heads: Keys) -> list[Unit]:
    def values(position: int) -> Values:
        return Values(lambda draws: heads.columns[position](draws.group), weight=32)

    return [{path: values(position)} for position, path in enumerate(paths)]
