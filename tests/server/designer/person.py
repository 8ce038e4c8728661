"""Uses the designer as a person does: one key at a time, and with the button held down a moment."""

import re

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

KEY_MILLISECONDS = 25
CLICK_MILLISECONDS = 150


class Person:
    def __init__(self, page):
        self.page, self.press = page, page.keyboard.press
        self.badge = page.locator(".toolbar").get_by_role("status")
        self.toast = page.locator(".toasts")
        self.unwritten = page.locator(".unwritten")
        self.code = page.get_by_label("Python code")

    def box(self, name):
        return self.page.get_by_role("textbox", name=re.compile(f"^{name}\\b"))

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_label(f"Field {name}", exact=True)

    def step(self, number):
        return self.page.locator(f"#step-{number}")

    def click(self, target):
        target.click(delay=CLICK_MILLISECONDS)

    def double_click(self, target):
        """Slowly enough for the page to answer the first click before the second."""
        target.hover()
        for count in 1, 2:
            self.page.mouse.down(click_count=count)
            self.page.mouse.up(click_count=count)
            self.page.wait_for_timeout(2 * CLICK_MILLISECONDS)

    def type(self, text):
        self.page.keyboard.type(text, delay=KEY_MILLISECONDS)

    def append(self, box, text):
        self.click(box)
        self.press("Control+End")
        self.type(text)

    def retype(self, box, text):
        """Deletes what is there first, and pauses over the empty box."""
        self.click(box)
        self.press("Control+a")
        self.press("Backspace")
        self.page.wait_for_timeout(CLICK_MILLISECONDS)
        self.type(text)

    def select(self, number):
        self.click(self.step(number))
        expect(self.page.locator(".inspector h2").first).to_contain_text(f"Step {number}")

    def choose(self, words):
        """In the picker that is opening."""
        expect(self.page.locator("dialog [role=combobox]")).to_be_focused()
        self.type(words)
        self.press("Enter")

    def save(self):
        self.click(self.button("Save"))
        expect(self.badge).to_have_text("Saved")
