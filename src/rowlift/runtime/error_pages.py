"""Recognises a server's error that a download saved in place of the data."""

import re
from collections.abc import Collection
from typing import Any

from rowlift.engine.bind import wanted_by
from rowlift.engine.plan import Plan
from rowlift.model.flow import Sample
from rowlift.model.types import Row

_MARKUP_OR_JSON = (
    r"""(?i)\s*(<(!|\?xml|(html|head|body|title|h1|meta|script|div|pre|center|p|error)[\s>])"""
    r"""|\{\s*"?\w+"\s*:)"""
)
_STATUS_LINE = (
    r"(?i)\s*((http\S* )?[45]\d\d\b|error(:| code| \d)|an error |upstream |no healthy "
    r"|bad (request|gateway)|unauthori[sz]ed$|forbidden$|(access|permission) denied"
    r"|(page |file )?not found|too many requests|rate limit exceeded|internal server error"
    r"|service (temporarily )?unavailable|(gateway|request) time-?out|invalid (api key|token))"
)
_FAILURES = {"error", "errors", "errormessage", "errormessages", "errmsg", "exception", "fault"}
_TEXTS = {"message", "msg", "detail", "reason", "errordescription"}
_DETAILS = {"code", "errorcode", "status", "statuscode", "type", "title", "instance", "details"}
_DETAILS |= {"ok", "success", "requestid", "traceid", "documentationurl", "moreinfo", "hint"}


def is_error_page(sample: Sample, plan: Plan) -> bool:
    """Whether the input has the signs of an error, in fields that the pipeline does not name."""
    if sample.columns:
        first, alone = sample.columns[0], len(sample.columns) == 1
        odd = re.match(_MARKUP_OR_JSON, first) or (alone and re.match(_STATUS_LINE, first))
        signs = [first] if odd else []
    else:
        signs = _signs(sample.rows[0]) if len(sample.rows) == 1 else []
    return bool(signs) and sample.replay_of is None and set(signs).isdisjoint(wanted_by(plan).names)


def _signs(record: Row) -> list[str]:
    """The keys that show a lone record to be the report of a failure."""
    keys = {re.sub(r"[\W_]", "", str(key).lower()): key for key in record}
    if failures := [keys[it] for it in _FAILURES & keys.keys() if _reports(record[keys[it]])]:
        return failures
    if not keys.keys() <= _TEXTS | _DETAILS:
        return []
    statuses = [keys[it] for it in keys.keys() & {"status", "statuscode"}]
    failed = [key for key in statuses if re.fullmatch(r"[45]\d\d", str(record[key]))]
    return [keys[it] for it in _TEXTS & keys.keys()] or failed


def _reports(value: Any) -> bool:
    """A number under `error` is more likely a measurement than a failure."""
    return bool(value) and isinstance(value, str | dict | list | bool)


def is_unrelated(sample: Sample, plan: Plan) -> bool:
    """Whether the input has none of the pipeline's fields, like a saved error page."""
    names: Collection[str] = ()
    if sample.columns is not None:
        names = sample.columns if plan.absent else ()
    elif len(sample.rows) == 1 and not sample.stream:
        names = sample.rows[0] if any(op.schema for op in plan.ops[:1]) else ()
    if not names:
        return False
    wanted = wanted_by(plan)
    # A schema that only adds fields with defaults expects nothing of its input.
    expects = any(it.default is None for it in wanted.fields)
    return expects and set(names).isdisjoint(wanted.names)
