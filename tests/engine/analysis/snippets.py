"""Functions made from text that no file holds, as at a prompt."""

from rowlift.engine.analysis import analyse
from rowlift.model.functions import Loaded

IMPORTS = """
import collections, contextlib, copy, csv, dataclasses, datetime, decimal, enum, functools, hashlib
import heapq, hmac, io, itertools, json, logging, operator, os, queue, random, re, secrets, sys
import threading, time, types, typing, urllib.parse, uuid, warnings
"""


def define(source):
    """` ~ ` stands for a line break, so that a case fits on a line."""
    namespace = {"__name__": "snippet"}
    exec(IMPORTS + source.replace(" ~ ", "\n"), namespace)
    return namespace


def judge(source, *extra, role="field"):
    (behaviour,) = analyse([(Loaded(define(source)["f"], extra), role)])
    assert "cannot be examined" not in behaviour.reason or behaviour.kind == "unknown"
    return behaviour


def cases(text):
    return [line for line in text.splitlines() if line]
