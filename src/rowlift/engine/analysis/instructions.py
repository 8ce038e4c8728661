"""What each bytecode instruction of Python 3.11 to 3.15 does to the stack.

An instruction that is not listed makes the function unreadable. A new Python can also give an old
name a new meaning, so `requires-python` admits only the versions that are listed here.
"""

from __future__ import annotations

import sys
from dis import Instruction
from types import CellType

from rowlift.engine.analysis import attributes, objects, operators
from rowlift.engine.analysis.bytecode import BytecodeFrame
from rowlift.engine.analysis.trace import ANY, KEYS, Unreadable
from rowlift.engine.analysis.values import (
    DATA,
    NOTHING,
    NULL,
    PART,
    Arguments,
    Fresh,
    Inherited,
    Known,
    Value,
    Within,
    just,
    known,
    union,
)

CLOSURE, DEFAULTS, GLOBALS = "closure", "defaults", "globals"
_VERSION = sys.version_info[:2]
_DATA, _NULL = just(DATA), just(NULL)
_ITERATOR = 2 if _VERSION >= (3, 15) else 1
"""The slots that an iterator takes on the stack. The second is for an index."""
_COMMON_CONSTANTS = (
    *(AssertionError, NotImplementedError, tuple, all, any, list, set),
    *(None, "", True, False, -1),
)

_PLAIN = {
    name: effect
    for names, effect in {
        "NOP RESUME PRECALL EXTENDED_ARG COPY_FREE_VARS NOT_TAKEN DELETE_FAST": (0, 0),
        "JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT": (0, 0),
        "POP_TOP POP_EXCEPT RERAISE": (1, 0),
        "POP_ITER": (_ITERATOR, 0),
        "GET_ITER": (0, _ITERATOR - 1),
        "GET_YIELD_FROM_ITER GET_AWAITABLE": (0, 0),
        "RETURN_GENERATOR MATCH_MAPPING MATCH_SEQUENCE WITH_EXCEPT_START": (0, 1),
        "CHECK_EXC_MATCH": (1, 1),
        "END_SEND": (_ITERATOR + 1, 1),
        "CLEANUP_THROW": (_ITERATOR + 2, _ITERATOR + 1),
        "END_FOR": (2 if _VERSION == (3, 12) else 1, 0),
    }.items()
    for name in names.split()
}
"""For each instruction, how many values it pops unread, and how many plain ones it pushes."""
_READING = {
    name: count
    for names, count in {
        "UNARY_NOT UNARY_NEGATIVE UNARY_POSITIVE UNARY_INVERT TO_BOOL": 1,
        "FORMAT_SIMPLE CONVERT_VALUE": 1,
        "COMPARE_OP FORMAT_WITH_SPEC": 2,
    }.items()
    for name in names.split()
}
"""For each instruction, how many values it reads to push one plain value."""


def step(frame: BytecodeFrame, it: Instruction) -> None:
    name, trace = it.opname, frame.trace
    if name == "END_SEND" and frame.awaits:
        # Calling an async function already gave its result, so awaiting that changes nothing.
        frame.pop(_ITERATOR)
    elif name in _PLAIN:
        dropped, pushed = _PLAIN[name]
        frame.pop(dropped)
        frame.push(*[_DATA] * pushed)
    elif name in _READING:
        objects.use(trace, union(frame.pop(_READING[name])), ordered="FORMAT" in name)
        frame.push(_DATA)
    elif not any(group(frame, it, it.arg or 0) for group in _GROUPS):
        raise Unreadable(f"uses a construct that cannot be examined ({name})")


def _variables(frame: BytecodeFrame, it: Instruction, arg: int) -> bool:
    trace, variables = frame.trace, frame.variables
    match it.opname.replace("_BORROW", ""):
        case "LOAD_FAST" | "LOAD_FAST_CHECK" | "LOAD_FAST_AND_CLEAR" | "LOAD_CLOSURE":
            frame.push(variables[arg])
        case "STORE_FAST":
            variables[arg] = frame.stack.pop()
        case "LOAD_FAST_LOAD_FAST":
            frame.push(variables[arg >> 4], variables[arg & 15])
        case "STORE_FAST_LOAD_FAST":
            variables[arg >> 4] = frame.stack.pop()
            frame.push(variables[arg & 15])
        case "STORE_FAST_STORE_FAST":
            variables[arg >> 4] = frame.stack.pop()
            variables[arg & 15] = frame.stack.pop()
        case "LOAD_CONST" | "LOAD_SMALL_INT":
            frame.push(known(it.argval, "a constant"))
        case "LOAD_ASSERTION_ERROR":
            frame.push(known(AssertionError, "AssertionError"))
        case "LOAD_COMMON_CONSTANT":
            common = _COMMON_CONSTANTS[arg]
            frame.push(known(common, getattr(common, "__name__", "a constant")))
        case "LOAD_GLOBAL":
            loaded = attributes.load_global(trace, frame.namespace, it.argval)
            frame.push(*[_NULL] * (arg & 1), loaded)
        case "STORE_GLOBAL" | "DELETE_GLOBAL":
            stored = frame.stack.pop() if it.opname == "STORE_GLOBAL" else NOTHING
            attributes.store_global(trace, frame.namespace, it.argval, stored)
        case "MAKE_CELL":
            held = variables[arg]
            cells = just(*(atom for atom in held if getattr(atom, "kind", "") == "cell"))
            variables[arg] = just(trace.fresh("cell", held - cells))
        case "LOAD_DEREF":
            frame.push(_in_cell(frame, variables[arg]))
        case "STORE_DEREF" | "DELETE_DEREF":
            stored = frame.stack.pop() if it.opname == "STORE_DEREF" else NOTHING
            objects.mutate(trace, variables[arg], stored)
        case "IMPORT_NAME":
            level, names = (next(iter(value)) for value in frame.pop(2))
            assert isinstance(level, Known)
            assert isinstance(names, Known)
            module = "." * level.real + it.argval
            frame.push(attributes.load_module(trace, frame.namespace, module, bool(names.real)))
        case "IMPORT_FROM":
            frame.push(attributes.attribute(trace, frame.stack[-1], it.argval))
        case "PUSH_NULL":
            frame.push(_NULL)
        case "COPY":
            frame.push(frame.stack[-arg])
        case "SWAP":
            frame.stack[-1], frame.stack[-arg] = frame.stack[-arg], frame.stack[-1]
        case _:
            return False
    return True


def _in_cell(frame: BytecodeFrame, cells: Value) -> Value:
    result = NOTHING
    for cell in cells:
        if isinstance(cell, Fresh):
            result |= frame.trace.held(cell)
        elif isinstance(cell, Known):
            if frame.trace.is_changed(cell):
                result |= just(Within(cell), PART)
            if cell.real != CellType():
                result |= known(cell.real.cell_contents, cell.name)
    return result


def _access(frame: BytecodeFrame, it: Instruction, arg: int) -> bool:
    trace, stack = frame.trace, frame.stack
    match it.opname:
        case "LOAD_ATTR" | "LOAD_METHOD":
            method = it.opname == "LOAD_METHOD" or (_VERSION > (3, 11) and arg & 1)
            found = attributes.attribute(trace, stack.pop(), it.argval)
            frame.push(*[_NULL] * method, found)
        case "LOAD_SUPER_ATTR":
            found = attributes.attribute(trace, _inherited(frame.pop(3)[2]), it.argval)
            frame.push(*[_NULL] * (arg & 1), found)
        case "STORE_ATTR" | "DELETE_ATTR":
            owner = stack.pop()
            stored = stack.pop() if it.opname == "STORE_ATTR" else NOTHING
            attributes.store_attribute(trace, owner, it.argval, stored)
        case "BINARY_SUBSCR":
            frame.push(operators.subscript(trace, *frame.pop(2)))
        case "BINARY_OP" if it.argrepr == "[]":
            frame.push(operators.subscript(trace, *frame.pop(2)))
        case "BINARY_OP":
            frame.push(operators.binary(trace, it.argrepr, *frame.pop(2)))
        case "BINARY_SLICE":
            objects.use(trace, union(frame.pop(2)))
            frame.push(operators.take_slice(trace, stack.pop()))
        case "BUILD_SLICE":
            objects.use(trace, union(frame.pop(arg)))
            frame.push(operators.SLICE)
        case "STORE_SUBSCR" | "STORE_SLICE":
            key = stack.pop() if it.opname == "STORE_SUBSCR" else operators.SLICE
            frame.pop(0 if it.opname == "STORE_SUBSCR" else 2)
            stored, owner = frame.pop(2)
            operators.assign(trace, owner, key, stored)
        case "DELETE_SUBSCR":
            owner, key = frame.pop(2)
            objects.store_item(trace, owner, key, NOTHING)
        case "IS_OP":
            sides = frame.pop(2)
            if PART in union(sides) and not any(all(map(objects.is_scalar, it)) for it in sides):
                trace.sees_aliases = True
            frame.push(_DATA)
        case "CONTAINS_OP":
            member, container = frame.pop(2)
            objects.contains(trace, container, member)
            frame.push(_DATA)
        case "UNPACK_SEQUENCE":
            frame.push(*reversed(operators.unpack(trace, stack.pop(), arg)))
        case "UNPACK_EX":
            items = objects.iterate(trace, stack.pop())
            frame.push(*[items] * (arg >> 8), just(trace.fresh("list", items)))
            frame.push(*[items] * (arg & 255))
        case "GET_LEN":
            objects.use(trace, stack[-1], ordered=False)
            frame.push(_DATA)
        case "MATCH_KEYS":
            found = objects.item(trace, stack[-2], objects.contents(trace, stack[-1]))
            frame.push(just(trace.fresh("list", found)))
        case "MATCH_CLASS":
            subject, _, names = frame.pop(3)
            found = subject | objects.contents(trace, subject) if arg else NOTHING
            for name in objects.contents(trace, names):
                assert isinstance(name, Known)
                found |= attributes.attribute(trace, subject, name.real)
            frame.push(just(trace.fresh("list", found)))
        case _:
            return False
    return True


def _inherited(receiver: Value) -> Value:
    return just(*(Inherited(it) if isinstance(it, Known | Fresh) else it for it in receiver))


def _building(frame: BytecodeFrame, it: Instruction, arg: int) -> bool:
    trace, stack = frame.trace, frame.stack
    match it.opname:
        case "BUILD_TUPLE":
            frame.push(trace.tuple_of(*frame.pop(arg)))
        case "BUILD_LIST" | "BUILD_SET":
            held = union(frame.pop(arg))
            frame.push(just(trace.fresh("set" if it.opname == "BUILD_SET" else "list", held)))
        case "BUILD_MAP" | "BUILD_CONST_KEY_MAP":
            if it.opname == "BUILD_MAP":
                flat = frame.pop(2 * arg)
                keys, values = flat[::2], flat[1::2]
            else:
                keys, values = operators.unpack(trace, stack.pop(), arg), frame.pop(arg)
            frame.push(just(trace.fresh("dict")))
            for key, value in zip(keys, values, strict=True):
                objects.store_item(trace, stack[-1], key, value)
        case "MAP_ADD":
            key, value = frame.pop(2)
            objects.store_item(trace, stack[-arg], key, value)
        case "LIST_APPEND" | "SET_ADD":
            added = stack.pop()
            objects.mutate(trace, stack[-arg], added)
        case "LIST_EXTEND" | "SET_UPDATE":
            added = objects.iterate(trace, stack.pop(), ordered=it.opname == "LIST_EXTEND")
            objects.mutate(trace, stack[-arg], added)
        case "DICT_UPDATE" | "DICT_MERGE":
            other = stack.pop()
            objects.mutate(trace, stack[-arg], objects.contents(trace, other), ANY)
            objects.mutate(trace, stack[-arg], objects.iterate(trace, other), KEYS)
        case "LIST_TO_TUPLE":
            pass
        case "CALL_INTRINSIC_1" if it.argrepr.endswith(("TUPLE", "ERROR", "POSITIVE")):
            pass
        case "BUILD_STRING" | "FORMAT_VALUE":
            count = arg if it.opname == "BUILD_STRING" else 2 if arg & 4 else 1
            objects.use(trace, union(frame.pop(count)))
            frame.push(_DATA)
        case "MAKE_FUNCTION":
            (code,) = stack.pop()
            assert isinstance(code, Known)
            function = trace.fresh("function", maker=code)
            trace.put(function, GLOBALS, known(frame.namespace, "globals"))
            for flag in (8, 4, 2, 1):
                if arg & flag:
                    _equip(frame, just(function), flag, stack.pop())
            frame.push(just(function))
        case "SET_FUNCTION_ATTRIBUTE":
            part, made = frame.pop(2)
            _equip(frame, made, arg, part)
            frame.push(made)
        case _:
            return False
    return True


def _equip(frame: BytecodeFrame, function: Value, flag: int, part: Value) -> None:
    (made,) = function
    assert isinstance(made, Fresh)
    if slot := {8: CLOSURE, 2: DEFAULTS, 1: DEFAULTS}.get(flag):
        frame.trace.put(made, slot, part)


def _control(frame: BytecodeFrame, it: Instruction, arg: int) -> bool:
    trace, stack = frame.trace, frame.stack
    match it.opname:
        case name if name.startswith("POP_JUMP"):
            tested = stack.pop()
            if not name.endswith("NONE"):
                objects.use(trace, tested, ordered=False)
            frame.reach(it.argval, stack)
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            frame.reach(it.argval, stack)
            objects.use(trace, stack.pop(), ordered=False)
        case "FOR_ITER":
            frame.reach(it.argval, stack[:-1] if _VERSION == (3, 11) else [*stack, NOTHING])
            frame.push(objects.iterate(trace, stack[-_ITERATOR]))
        case "SEND":
            if not frame.awaits:
                frame.result |= objects.iterate(trace, stack[-_ITERATOR - 1])
            frame.reach(it.argval, stack[:-1] if _VERSION == (3, 11) else stack)
        case "YIELD_VALUE":
            frame.result |= stack.pop()
            frame.push(_DATA)
        case "RETURN_VALUE":
            frame.result |= stack.pop()
        case "RETURN_CONST":
            frame.result |= known(it.argval, "a constant")
        case "RAISE_VARARGS":
            raised = union(frame.pop(arg))
            objects.use(trace, raised)
            trace.grew |= not raised <= trace.raised
            trace.raised |= raised
        case "PUSH_EXC_INFO":
            stack[-1] = _DATA
            frame.push(_DATA | just(*(it for it in trace.raised if isinstance(it, Fresh))))
        case "BEFORE_WITH" | "BEFORE_ASYNC_WITH":
            prefix = "__a" if "ASYNC" in it.opname else "__"
            manager = stack.pop()
            frame.push(attributes.attribute(trace, manager, f"{prefix}exit__"))
            frame.push(
                trace.call(attributes.attribute(trace, manager, f"{prefix}enter__"), Arguments())
            )
            trace.call(stack[-2], Arguments(spread=_DATA))
        case "LOAD_SPECIAL":
            found = attributes.attribute(trace, stack.pop(), it.argrepr)
            frame.push(found, _NULL)
            if it.argrepr in ("__exit__", "__aexit__"):
                trace.call(found, Arguments(spread=_DATA))
        case "KW_NAMES":
            frame.keyword_names = frame.code.co_consts[arg]
        case "CALL" | "CALL_KW":
            names, frame.keyword_names = frame.keyword_names, ()
            if it.opname == "CALL_KW":
                (constant,) = stack.pop()
                assert isinstance(constant, Known)
                names = constant.real
            keywords = tuple(zip(names, frame.pop(len(names)), strict=True))
            _call(frame, Arguments(tuple(frame.pop(arg - len(names))), keywords))
        case "CALL_FUNCTION_EX":
            mapping = stack.pop() - _NULL if arg & 1 or _VERSION >= (3, 14) else NOTHING
            _call(frame, operators.spread(trace, stack.pop(), mapping))
        case _:
            return False
    return True


def _call(frame: BytecodeFrame, arguments: Arguments) -> None:
    callee, receiver = frame.pop(2)
    if callee == _NULL:
        callee = receiver
    elif receiver != _NULL:
        arguments = arguments.after(receiver)
    if callee == known(super, "super"):
        frame.push(_inherited(arguments.at(1) or frame.first_argument))
    elif callee == known(globals, "globals"):
        frame.push(known(frame.namespace, "globals()"))
    else:
        frame.push(frame.trace.call(callee, arguments))


_GROUPS = (_variables, _control, _access, _building)
