"""What is on the screen is what Save writes, or Save refuses and says why."""

import pytest

from tests.server.designer.network import Network
from tests.server.designer.person import Person, expect

SERVED = """\
steps:
  - transformer:
      code: |
        def transform(row):
            return row
  - fields:
      note: {type: trim}
  - destination: {type: lightdb-stream}
"""
ANCHORED = """\
steps:
  - transformer: &shared
      code: |
        def transform(row):
            return row
  - transformer: *shared
"""
HOOK = """\
steps:
  - filter: {type: not-empty, parameters: {field: a}}
  - destination:
      type: webhook
      parameters:
        url: https://example.com/in
        headers: {Accept: text/plain}
"""


@pytest.fixture
def network(server):
    server.pipeline("p", SERVED)
    with Network(server.port) as between:
        yield between


def sign_in(person, server):
    person.page.get_by_label("Admin token").fill(server.token)
    person.press("Enter")


@pytest.fixture
def person(network, tab, server):
    """Signed in to a server, on the other side of `network`."""
    tab.refusals, tab.outages = {401, 409}, True
    person = Person(tab.open(network.url))
    sign_in(person, server)
    expect(person.page.locator(".served")).to_have_text("Running")
    return person


@pytest.fixture
def designing(tab, design, folder):
    def start(text):
        folder.write("p.yaml", text)
        return Person(tab.open(design("p.yaml").link))

    return start


def will_ask_before_leaving(page):
    return page.evaluate("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")


def test_what_is_typed_during_a_network_cut_is_kept_and_then_saved(person, network, folder):
    person.select(1)
    network.cut()
    person.append(person.code, " | {'seen': 1}")
    expect(person.badge).to_have_text("Unsaved changes")
    assert will_ask_before_leaving(person.page)
    person.select(2)
    person.click(person.page.get_by_label("Optional"))
    expect(person.unwritten).to_contain_text("2 changes will be written")
    person.click(person.button("Delete the step"))
    expect(person.toast).to_contain_text("the server does not answer")
    person.select(1)
    expect(person.code).to_have_value("def transform(row):\n    return row | {'seen': 1}")
    person.click(person.button("Save"))
    expect(person.toast).to_contain_text("Not saved: step 1 › transformer › code")
    expect(person.badge).to_have_text("Unsaved changes")

    network.mend()
    expect(person.unwritten).to_be_hidden()
    person.save()
    typed = SERVED.replace("return row", "return row | {'seen': 1}")
    assert folder.read("pipelines/p.yaml") == typed.replace("trim}", "trim, optional: true}")
    assert not will_ask_before_leaving(person.page)


def test_typing_survives_a_restart_and_the_sign_in_after_it(person, network, server, folder):
    person.select(1)
    person.append(person.code, " | {'a'")
    server.kill()
    person.type(": 1}")
    network.port = server.restart().port
    sign_in(person, server)
    expect(person.unwritten).to_be_hidden()
    person.append(person.code, "  # after")
    person.save()
    assert folder.read("pipelines/p.yaml") == SERVED.replace("n row", "n row | {'a': 1}  # after")
    expect(person.page.locator(".served")).to_have_text("Running")
    server.ingest({"note": " x "})
    assert server.wait_for_items("/api/stream", 1)[0]["data"] == {"note": "x", "a": 1}


def test_an_ended_session_takes_no_keys_from_someone_who_is_typing(person, server, folder):
    token = person.page.get_by_label("Admin token")
    person.select(1)
    person.append(person.code, "  # one")
    person.page.context.clear_cookies()
    person.type(",")
    expect(token).to_be_visible()
    person.type(" two")
    expect(token).to_have_value("")
    main = person.page.get_by_role("main").bounding_box()
    assert main["y"] + main["height"] == person.page.viewport_size["height"]
    expect(person.unwritten).to_contain_text("will be written once you sign in")
    sign_in(person, server)
    expect(person.code).to_be_focused()
    person.type(", three")
    person.save()
    assert folder.read("pipelines/p.yaml") == SERVED.replace("n row", "n row  # one, two, three")


def test_signing_out_hides_a_page_whose_session_ended_during_typing(person):
    person.select(1)
    person.page.context.clear_cookies()
    person.append(person.code, " ")
    expect(person.page.get_by_text("Unsaved changes stay in this tab")).to_be_visible()
    person.click(person.button("Sign out"))
    expect(person.code).to_be_hidden()
    expect(person.page.get_by_label("Admin token")).to_be_focused()


def use_recent_messages(person, server):
    server.ingest({"note": " x "})
    person.click(person.button("Recent messages").first)
    person.click(person.button("Use as the sample"))
    expect(person.step(3).locator(".number")).to_have_text("1")


def test_a_sample_lost_in_a_restart_is_no_error_of_the_pipeline(person, network, server):
    preview = person.page.locator(".preview")
    use_recent_messages(person, server)
    person.select(1)
    server.kill()
    person.append(person.code, "  # kept")
    person.press("Control+Enter")
    expect(preview.get_by_role("alert")).to_contain_text("the server does not answer")
    network.port = server.restart().port
    sign_in(person, server)
    expect(person.toast).to_contain_text("that sample is no longer kept")
    expect(preview.get_by_role("button", name="Recent messages")).to_be_visible()
    person.save()


def test_recent_messages_are_not_taken_along_to_another_pipeline(person, server):
    use_recent_messages(person, server)
    person.press("Control+o")
    person.choose("other")
    expect(person.step(0)).to_contain_text("No sample yet")


def test_the_question_before_a_save_names_the_error(person):
    person.select(1)
    person.append(person.code, " (")
    expect(person.page.locator(".line-notes")).to_contain_text("never closed")
    person.press("Control+s")
    expect(person.page.get_by_role("dialog")).to_contain_text("on line 5: SyntaxError")


def test_a_shortcut_works_as_soon_as_a_dialog_has_closed(person):
    person.select(1)
    person.append(person.code, "  # now")
    person.press("Control+k")
    expect(person.page.get_by_role("dialog")).to_be_visible()
    # The browser reports the closing with its next frame, which can be a second away.
    person.page.evaluate("""() => {
        document.querySelector("dialog").close();
        dispatchEvent(new KeyboardEvent("keydown", {key: "s", ctrlKey: true, metaKey: true}));
    }""")
    expect(person.badge).to_have_text("Saved")


def test_a_form_is_not_shown_for_yaml_that_the_server_has_not_read(person, network, folder):
    person.select(1)
    network.cut()
    person.append(person.code, "  # form")
    person.press("Control+e")
    person.append(person.page.get_by_label("Pipeline YAML"), "name: other")
    person.press("Control+e")
    expect(person.page.get_by_text("The form returns when")).to_be_visible()
    person.select(1)
    network.mend()
    expect(person.code).to_have_value("def transform(row):\n    return row")
    expect(person.unwritten.locator("pre")).to_contain_text("return row  # form")
    person.click(person.button("Discard"))
    person.save()
    assert folder.read("pipelines/p.yaml") == SERVED + "name: other"


def test_a_save_whose_answer_was_lost_is_no_conflict(person, network, folder):
    person.select(1)
    person.append(person.code, "  # one")
    network.loses_answer_to = b"PUT"
    person.click(person.button("Save"))
    expect(person.toast).to_contain_text("the server does not answer")
    assert "# one" in folder.read("pipelines/p.yaml")
    network.loses_answer_to = None
    person.append(person.code, ", two")
    person.save()
    assert "# one, two" in folder.read("pipelines/p.yaml")


def test_code_that_an_anchor_shares_is_not_called_saved(designing, folder):
    person = designing(ANCHORED)
    person.select(1)
    person.append(person.code, " or {}")
    expect(person.code).to_have_attribute("aria-invalid", "true")
    expect(person.badge).to_have_text("Unsaved changes")
    person.press("Control+s")
    expect(person.toast).to_contain_text("Not saved")
    expect(person.toast).to_contain_text("change it in the YAML view")
    person.press("Control+e")
    expect(person.unwritten.locator("pre")).to_contain_text("return row or {}")
    person.press("Control+z")
    expect(person.badge).to_have_text("Saved")
    assert folder.read("p.yaml") == ANCHORED


def test_an_unreadable_value_follows_its_step_and_holds_up_the_save(designing, folder):
    person, unreadable = designing(HOOK), "{Authorization: Bearer ${T}}"
    person.select(2)
    person.retype(person.box("headers"), "[unfinished")
    person.click(person.button("Discard"))
    expect(person.box("headers")).to_have_value("{Accept: text/plain}")
    expect(person.badge).to_have_text("Saved")

    person.retype(person.box("headers"), unreadable)
    expect(person.unwritten).to_contain_text("step 2 › destination › headers")
    person.select(1)
    person.click(person.button("Delete the step"))
    expect(person.box("headers")).to_have_value(unreadable)
    person.click(person.step(0))
    person.click(person.button("Save"))
    expect(person.toast).to_contain_text("Not saved: step 1 › destination › headers")
    assert folder.read("p.yaml") == HOOK

    person.click(person.button("Show"))
    expect(person.box("headers")).to_be_focused()
    person.retype(person.box("headers"), '{Authorization: "Bearer ${T}"}')
    person.save()
    assert 'headers: {Authorization: "Bearer ${T}"}\n' in folder.read("p.yaml")


def test_an_unreadable_value_whose_box_has_gone_is_written_nowhere(designing, folder):
    person = designing(HOOK)
    person.select(2)
    person.retype(person.box("headers"), "{unfinished")
    person.click(person.button("webhook"))
    person.choose("logs")
    expect(person.unwritten.locator("pre")).to_have_text("{unfinished")
    person.click(person.button("Discard"))
    person.save()
    assert folder.read("p.yaml") == HOOK[: HOOK.index("webhook")] + "logs\n"


def test_undo_during_a_network_cut_takes_back_what_waits(person, network):
    person.select(1)
    network.cut()
    person.append(person.code, " or {}")
    expect(person.unwritten).to_contain_text("1 change will be written")
    person.press("Control+z")
    expect(person.code).to_have_value("def transform(row):\n    return row")
    network.mend()
    expect(person.unwritten).to_be_hidden()
    expect(person.badge).to_have_text("Saved")


def test_a_name_that_is_being_typed_is_saved_or_refused(designing, folder):
    text = "steps:\n  - fields:\n      a: {type: trim}\n      b: {type: trim}\n"
    person = designing(text)
    person.select(1)
    name = person.page.get_by_label("Field name").first
    for typed, reason in ("", "the name is empty"), ("b", '"b" is already there'):
        person.retype(name, typed)
        expect(person.badge).to_have_text("Unsaved changes")
        person.press("Control+s")
        expect(person.toast).to_contain_text(reason)
    person.type("c")
    person.press("Control+s")
    expect(person.badge).to_have_text("Saved")
    assert folder.read("p.yaml") == text.replace("a:", "bc:")


@pytest.mark.parametrize("delay", [0, 0.4])
def test_a_double_click_does_its_work_once(person, network, folder, delay):
    person.select(1)
    network.delay = delay
    person.double_click(person.button("Delete the step"))
    expect(person.step(1)).to_contain_text("Fields")
    person.double_click(person.button("Save"))
    person.press("Control+s")
    person.press("Control+s")
    expect(person.badge).to_have_text("Saved")
    expect(person.page.locator(".served")).to_have_text("Running")
    expect(person.page.locator("dialog")).to_have_count(0)
    assert folder.read("pipelines/p.yaml") == "steps:\n" + SERVED[SERVED.index("  - fields") :]


def test_a_double_click_adds_one_key_and_no_error(person, server):
    page = person.page
    person.click(page.get_by_role("link", name="Operations"))
    person.click(page.get_by_role("tab", name="Device keys"))
    person.append(page.get_by_label("Device id"), "pump-7")
    asked = []
    page.on("request", lambda it: it.method == "POST" and asked.append(it.url))
    page.get_by_role("button", name="Add a key").dblclick()
    expect(page.get_by_role("button", name="Copy").first).to_be_visible()
    assert len(asked) == 1
    expect(page.locator(".notice.bad:visible")).to_have_count(0)


def test_the_page_says_whether_the_server_loaded_the_file(person, server):
    page = person.page
    served, reason = page.locator(".served"), page.locator(".served-reason")

    def save(text):
        page.get_by_label("Pipeline YAML").fill(text)
        expect(page.locator(".preview")).to_have_attribute("aria-busy", "false")
        person.click(person.button("Save"))
        anyway = person.button("Save anyway")
        expect(
            anyway.or_(person.badge.filter(has_text="Saved").filter(has_not_text="Un"))
        ).to_be_visible()
        if anyway.is_visible():
            person.click(anyway)

    person.press("Control+e")
    for text, why in [
        (SERVED.replace("lightdb-stream", "webhook, parameters: {url: $UNSET_URL}"), "UNSET_URL"),
        (SERVED.replace("  - destination: {type: lightdb-stream}\n", ""), "destination"),
        (SERVED.replace("def t", "import not_installed\n        def t"), "not_installed"),
    ]:
        save(text)
        expect(reason).to_contain_text(why)
        expect(reason).to_contain_text("refused this file, and still runs its last good version")
        expect(served).to_have_text("Refused")
    page.reload()
    expect(reason).to_contain_text("not_installed")

    person.press("Control+e")
    save(f"enabled: false\n{SERVED}")
    expect(reason).to_contain_text("it is turned off")
    save(SERVED)
    expect(served).to_have_text("Running")
    expect(reason).to_be_hidden()
    elsewhere = server.get("/api/designer/served", params={"path": "drafts/p.yaml"}).json()
    assert (elsewhere["state"], "pipelines/" in elsewhere["reason"]) == ("idle", True)


def test_a_conflict_counts_its_differences_and_shows_the_one_from_the_disk(designing, tab, folder):
    steps = (f"  - name: s{n}\n    filter:\n      type: not-empty\n" for n in range(60))
    text = "steps:\n" + "".join(steps)
    person, tab.refusals = designing(text), {409}
    expect(person.step(60)).to_be_attached()
    person.press("Control+e")
    mine = text.replace("name: s1", "name: mine1")
    person.page.get_by_label("Pipeline YAML").fill(mine)
    folder.write("p.yaml", text.replace("s57", "theirs"))
    person.press("Control+s")
    dialog = person.page.locator("dialog")
    expect(dialog).to_contain_text("12 differences, 1 from the disk")
    expect(dialog.get_by_text("name: theirs")).to_be_in_viewport(ratio=1)
    expect(dialog.locator("section", has_text="theirs")).to_contain_text("changed on disk")
