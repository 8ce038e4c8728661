"""Run plain Python on records at the speed of a columnar engine."""

# Every worker and command imports this package, so its names load on first use.
# Type checkers read them from __init__.pyi.
_MODULES = {
    "Explanation": "api.results",
    "Invalid": "model.errors",
    "Message": "api.message",
    "Pipeline": "api.pipeline",
    "PipelineError": "model.errors",
    "Problem": "model.errors",
    "Rejects": "api.results",
    "Report": "api.results",
    "Result": "api.results",
    "Retry": "model.errors",
    "RowliftError": "model.errors",
    "RunError": "model.errors",
    "RunFailed": "api.results",
    "Schema": "api.schemas",
    "Stream": "api.results",
    "field": "api.schemas",
    "load": "api.pipeline",
    "message": "api.message",
    "rule": "api.schemas",
    "use": "api.functions",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    found = globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})
