"""Writes what a pipeline made of a batch, within the transaction that finishes that batch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from rowlift.engine.fan_outs import FanOuts
from rowlift.engine.plan import NOT_AN_ARRAY
from rowlift.engine.result import Result
from rowlift.io.store import rejects, step_state
from rowlift.io.store.queues import keep_originals
from rowlift.model.errors import Problem
from rowlift.model.flow import Lineage, Replay
from rowlift.model.messages import Message
from rowlift.model.rejects import EVERY_FUNCTION, Reject
from rowlift.server.hub.committer import Transaction
from rowlift.server.hub.outbox_senders import OutboxSenders
from rowlift.server.hub.pipeline import ServedPipeline
from rowlift.server.hub.router import Router
from rowlift.server.hub.version import Version


class Results:
    def __init__(self, pipeline: ServedPipeline, router: Router, senders: OutboxSenders) -> None:
        self._pipeline, self._router, self._senders = pipeline, router, senders

    def write(
        self,
        transaction: Transaction,
        version: Version,
        messages: Sequence[Message],
        result: Result,
    ) -> list[Reject]:
        """Write a batch's results, and return its rejects as they are stored."""
        step_state.save(transaction.connection, result.changes)
        dropped = self._write(transaction, version, messages, result)
        for windows, its_result in result.following:
            dropped += self._write(transaction, version, windows.messages or (), its_result)
        filtered = result.filtered + sum(it.filtered for _, it in result.following)
        transaction.after(partial(self._count, len(messages), filtered, len(dropped)))
        # Replayed windows skip the step that counts the open ones.
        if result.open_windows is not None and not (messages and messages[0].after):
            transaction.after(partial(setattr, self._pipeline, "open_windows", result.open_windows))
        return dropped

    def _write(
        self,
        transaction: Transaction,
        version: Version,
        messages: Sequence[Message],
        result: Result,
    ) -> list[Reject]:
        failed, siblings = result.dropped, (result.fan_outs or FanOuts()).siblings
        parts = {port: part for port, part in sorted(result.parts.items()) if part.count}
        if version.only_splits:
            failed = self._less_elements(transaction, messages, result)
        dropped = failed + self._store(transaction, version, result)
        dropped.sort(key=lambda it: it[0])
        queued = [part for port, part in parts.items() if port in version.destinations]
        origins = {origin for part in queued for origin, _ in part.lineages}
        kept = sorted(origins.union(origin for origin, _ in dropped))
        ids = keep_originals(transaction.connection, [messages[it] for it in kept]) if kept else ()
        originals = dict(zip(kept, ids, strict=True))
        for port, part in parts.items():
            if port in version.destinations:
                rows = [
                    (it, originals[origin], child, siblings((origin, child), port) if child else ())
                    for it, (origin, child) in zip(part.data, part.lineages, strict=True)
                ]
                self._senders.add(transaction, version.destinations[port], rows)
            elif port not in version.stores:
                self._pass_on(transaction, version, version.names[port], part.data)
        rows_of_rejects = [
            (messages[origin].device, originals[origin], _as_kept(reject, version))
            for origin, reject in dropped
        ]
        rejects.add(transaction.connection, self._pipeline.name, rows_of_rejects)
        return [reject for _, _, reject in rows_of_rejects]

    def reject_whole(
        self,
        transaction: Transaction,
        messages: Sequence[Message],
        replays: Mapping[int, Replay],
        problem: Problem,
    ) -> list[Reject]:
        """Reject messages that were not run.

        Each keeps the destinations that it had still to reach.
        """
        rows = []
        for at, original in enumerate(keep_originals(transaction.connection, messages)):
            reject = Reject.unrun([problem], replays.get(at, Replay()))
            rows.append((messages[at].device, original, reject))
        rejects.add(transaction.connection, self._pipeline.name, rows)
        transaction.after(partial(self._count, len(messages), 0, len(messages)))
        return [reject for _, _, reject in rows]

    def _store(
        self, transaction: Transaction, version: Version, result: Result
    ) -> list[tuple[int, Reject]]:
        dropped: list[tuple[int, Reject]] = []
        stored: Counter[str] = Counter()
        refused: Counter[str] = Counter()
        for port, (_, store, config) in version.stores.items():
            if (part := result.parts.get(port)) and (sent := part.data):
                name, refusals = version.names[port], store(transaction.connection, config, sent)
                for refusal in refusals:
                    origin, child = part.lineages[refusal.position]
                    siblings = (result.fan_outs or FanOuts()).siblings((origin, child), port)
                    reject = Reject(name, (refusal.problem,), child, (name,), siblings=siblings)
                    dropped.append((origin, replace(reject, counted=(EVERY_FUNCTION,))))
                stored[name], refused[name] = len(sent) - len(refusals), len(refusals)
        transaction.after(partial(self._pipeline.stored.update, stored))
        transaction.after(partial(self._pipeline.refused.update, refused))
        return dropped

    def _pass_on(
        self, transaction: Transaction, version: Version, step: str, elements: list[Message]
    ) -> None:
        """Pass a batch's elements to the other pipelines. This one has already had its own."""
        shares: dict[ServedPipeline, list[Message]] = {}
        unmatched = []
        for element in (replace(it, via="") for it in elements):
            way = element.path, element.content_type
            others = [it for it in self._router.takers(*way) if it is not self._pipeline]
            for pipeline in others:
                shares.setdefault(pipeline, []).append(element)
            if not others and not version.spec.route.matches(*way):
                unmatched.append(element)
        for pipeline, share in shares.items():
            pipeline.inboxes[False].add(transaction, share)
        self._reject_unmatched(transaction, step, unmatched)

    def _less_elements(
        self, transaction: Transaction, messages: Sequence[Message], result: Result
    ) -> list[tuple[int, Reject]]:
        """The rejects of a pipeline that only splits, whose elements are meant for others.

        One that no other takes is kept on its own, so that a replay routes it afresh.
        """
        elements: dict[Lineage, Message] = {
            (origin, ()): it for origin, it in enumerate(messages) if it.depth
        }
        for _, part in sorted(result.parts.items()):
            elements.update(zip(part.lineages, part.data, strict=True))
        rest = []
        unmatched: dict[str, list[Message]] = {}
        for origin, it in result.dropped:
            element = elements.get((origin, it.child))
            if element is None or it.errors[0].code != NOT_AN_ARRAY:
                rest.append((origin, it))
                continue
            takers = self._router.takers(element.path, element.content_type)
            versions = (each.version for each in takers if each is not self._pipeline)
            if all(version and version.only_splits for version in versions):
                unmatched.setdefault(it.step, []).append(replace(element, via=""))
        for step, share in unmatched.items():
            self._reject_unmatched(transaction, step, share)
        return rest

    def _reject_unmatched(self, transaction: Transaction, step: str, lost: list[Message]) -> None:
        if lost:
            rejects.add_unmatched(transaction.connection, self._pipeline.name, step, lost)
            transaction.after(partial(self._router.count_unmatched, lost))

    def _count(self, processed: int, filtered: int, rejected: int) -> None:
        self._pipeline.processed += processed
        self._pipeline.filtered += filtered
        self._pipeline.rejected += rejected


def _as_kept(reject: Reject, version: Version) -> Reject:
    errors = tuple(map(version.mask.problem, reject.errors))
    among = reject.among or (version.identities if reject.destinations else ())
    return replace(reject, errors=errors, among=among)
