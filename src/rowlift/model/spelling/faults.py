"""The two ways in which a value can fail to convert."""

from __future__ import annotations


class Unfit(ValueError):
    """The value has no reading. `cause` follows the field's name: "is not a number"."""

    def __init__(self, cause: str, hint: str = "") -> None:
        super().__init__(cause, hint)
        self.cause, self.hint = cause, hint

    def __str__(self) -> str:
        return f"the value {self.cause}"


class Ambiguous(ValueError):
    """The text has two readings, and only a setting can choose between them."""

    def __init__(self, text: str, readings: str, fix: str) -> None:
        super().__init__(text, readings, fix)
        self.text, self.readings, self.fix = text, readings, fix

    def __str__(self) -> str:
        return f'"{self.text}" could be {self.readings}'
