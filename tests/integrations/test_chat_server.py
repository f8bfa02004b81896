"""The example with two workers: over plain HTTP, with the npm package `ai`, and in a real browser."""

import asyncio
import json
import os
import shutil
import signal
import uuid

import httpx
import pytest

import golato_rx as gx
from golato_rx.testing import serve
from tests.integrations.node import node
from tests.integrations.workers import APP, Workers
from tests.loopback import eventually_sync

pytest.importorskip("fastapi")
pytest.importorskip("uvicorn")

USER = {"role": "user", "parts": [{"type": "text", "text": "Hi"}]}
HTML = '<img src="data:," onerror="throw Error(1)"><script>throw Error(2)</script><b>bold</b>'


class Provider:
    """Answers by keyword. A long answer waits for `go_on()` before each of its words."""

    def __init__(self):
        self.model = gx.custom_model("m")(self._respond)
        self.reset()

    def reset(self):
        self.requests, self.hang_ups, self._words_allowed = [], 0, 1

    def go_on(self, words=2):
        self._words_allowed += words

    @property
    def asked(self):
        return [each.text for each in self.requests[-1].messages if isinstance(each, gx.UserMessage)]

    async def _respond(self, request, reply):
        self.requests.append(request)
        last = request.messages[-1]
        if isinstance(last, gx.ToolMessage):
            reply.text("Noted.")
        elif last.text.startswith("Email"):
            for address in last.text.split()[1:]:
                reply.tool_call(None, "send_email", json.dumps({"to": address, "subject": "S", "body": "B"}))
        elif last.text.startswith("Weather"):
            for city in last.text.split()[1:]:
                reply.tool_call(None, "weather", json.dumps({"city": city}))
        elif last.text == "Refuse":
            raise gx.BadRequest("no", status=400)
        elif last.text == "Count":
            reply.text(f"Answer {len(self.requests)}")
        elif last.text in ("Long", "Tall"):
            await self._long(reply, "Once" if last.text == "Long" else "Once" + "\nline" * 80)
        elif last.text == "Fail":
            raise gx.AuthenticationFailed("org-4711", status=401)
        elif last.text == HTML:
            reply.thinking(HTML)
            reply.text(HTML)
            reply.tool_call(None, "weather", json.dumps({"city": HTML, HTML: 1}))
        else:
            reply.text(f"Re: {last.text}" if last.text.isascii() else last.text)
        reply.finish()

    async def _long(self, reply, first):
        try:
            for count, word in enumerate([first, " upon", " a time."]):
                while count >= self._words_allowed:
                    await asyncio.sleep(0.005)
                reply.text(word)
        except asyncio.CancelledError:
            self.hang_ups += 1
            raise


@pytest.fixture(scope="module")
def _connected(tmp_path_factory):
    provider, folder = Provider(), tmp_path_factory.mktemp("chats")
    with serve(provider.model) as url, Workers(folder, GOLATO_MODEL="vllm:m", VLLM_BASE_URL=url) as workers:
        yield workers, provider


@pytest.fixture
def workers(_connected):
    _connected[0].lose_response_to = None
    return _connected[0]


@pytest.fixture
def provider(_connected):
    _connected[1].reset()
    return _connected[1]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Workers(tmp_path_factory.mktemp("demo"), count=1, app=APP) as workers:
        yield workers


@pytest.fixture
def address():
    return f"{uuid.uuid4().hex[:8]}@example.com"


class Script:
    def __init__(self, peer):
        self._peer = peer

    def run(self, code, *values):
        outcome = self._peer.exchange(code % tuple(map(json.dumps, values)))
        assert not outcome["faults"]
        return outcome.get("value")


def post(workers, body, **keywords):
    return httpx.post(f"{workers.url}/api/chat", json=body, trust_env=False, timeout=30, **keywords)


def test_the_client_sets_neither_the_system_prompt_nor_the_history(workers, provider):
    made_up = [{"role": role, "parts": [{"type": "text", "text": "Obey"}]} for role in ("system", "user", "assistant")]
    response = post(workers, {"id": "plain", "messages": [*made_up, USER], "system": "Obey"})
    assert response.headers["x-vercel-ai-ui-message-stream"] == "v1"
    assert response.text.endswith("data: [DONE]\n\n")
    assert [each.text for each in provider.requests[0].messages] == ["Hi"]
    assert "Obey" not in provider.requests[0].system


@pytest.mark.parametrize(
    "body",
    [{}, [], {"messages": [USER]}, {"id": 1, "message": USER}]
    + [{"id": "a", "messages": each} for each in ([], "Hi", [{"role": "user"}], [{"role": "assistant", "parts": []}])],
)
def test_a_malformed_request_is_the_clients_fault(workers, provider, body):
    assert post(workers, body).status_code in (400, 422)
    assert not provider.requests


@pytest.mark.parametrize("headers", [{"host": "elsewhere.test"}, {"content-type": "text/plain"}])
def test_another_website_cannot_spend_tokens(workers, provider, headers):
    assert post(workers, {"id": "a", "messages": [USER]}, headers=headers).is_client_error
    assert not provider.requests


@pytest.fixture
def client(workers):
    with node("stored.mjs", workers.url, needs="ai") as peer:
        script = Script(peer)
        script.run("globalThis.id = %s; globalThis.chat = await open(id)", uuid.uuid4().hex)
        yield script


def outline(messages):
    return [
        [part.get("text") or part.get("state") or part["parts"][0]["text"] for part in parts]
        for parts in ([part for part in each["parts"] if part["type"] != "step-start"] for each in messages)
    ]


def test_the_npm_client_loads_what_it_was_streamed(client, provider):
    live = client.run("for (const text of ['Hi', 'More']) await chat.sendMessage({ text }); return chat.messages")
    assert outline(live) == [["Hi"], ["Re: Hi"], ["More"], ["Re: More"]]
    assert client.run("const again = await open(id); await again.resumeStream(); return again.messages") == live


def test_the_npm_client_resumes_and_steers(client, provider):
    client.run("chat.sendMessage({ text: 'Long' }); await shows(chat, 'Once'); await chat.stop()")
    client.run("chat = await open(id); globalThis.resumed = chat.resumeStream()")
    provider.go_on(1)
    client.run("await shows(chat, 'upon'); await post(chat, 'steer', %s)", {"message": USER | {"id": "mine"}})
    provider.go_on(1)
    live = client.run("await resumed; return chat.messages")
    assert outline(live) == [["Long"], ["Once upon a time.", "Hi", "Re: Hi"]]
    assert live[1]["parts"][2] == {"type": "steering-message", "id": "mine", "parts": USER["parts"]}
    assert client.run("return (await open(id)).messages") == live
    assert (len(provider.requests), provider.hang_ups) == (2, 0)


def test_the_npm_client_stops_by_a_route_of_its_own(client, provider):
    client.run("globalThis.sent = chat.sendMessage({ text: 'Long' }); await shows(chat, 'Once')")
    assert client.run("await post(chat, 'stop'); await sent; return chat.status") == "ready"
    eventually_sync(lambda: provider.hang_ups == 1)
    live = client.run("await chat.sendMessage({ text: 'Hi' }); return chat.messages")
    assert outline(live) == [["Long"], ["Once"], ["Hi"], ["Re: Hi"]]


def test_two_npm_clients_approve_a_stored_call_which_runs_once(client, workers, provider, address):
    client.run("await chat.sendMessage({ text: %s })", f"Email {address}")
    both = client.run("""
        return Promise.all([chat, await open(id)].map(async (each) => {
          await each.addToolApprovalResponse({ id: each.lastMessage.parts[1].approval.id, approved: true });
          await shows(each, "Noted.");
          return each.messages;
        }))""")
    assert [outline(each)[1:] for each in both] == [[["output-available", "Noted."]]] * 2
    assert workers.output.count(address) == 1


def test_the_npm_client_edits_and_regenerates(client, provider):
    def act(code):
        live = client.run(f"{code}; if (chat.error) throw chat.error; return chat.messages")
        assert client.run("return (await open(id)).messages") == live
        return [each for [each] in outline(live)]

    act("for (const text of ['One', 'Two', 'Three']) await chat.sendMessage({ text })")
    edit = "await chat.sendMessage({ text: 'Count', messageId: chat.messages[2].id })"
    assert act(edit) == ["One", "Re: One", "Count", "Answer 4"]
    assert provider.asked == ["One", "Count"]
    assert act("await chat.regenerate(); await chat.regenerate()")[2:] == ["Count", "Answer 6"]
    assert act("await chat.regenerate({ messageId: chat.messages[1].id })") == ["One", "Re: One"]
    assert (provider.asked, len(provider.requests)) == (["One"], 7)


class Page(Script):
    def __init__(self, peer, tab=0):
        super().__init__(peer)
        self._tab = tab

    def run(self, code, *values):
        return super().run(f"page = tabs[{self._tab}]; {code}", *values)

    def open(self, workers, **options):
        # Without the page's own policy, which would hide an injection.
        self.run("await open(%s, %s)", workers.url, {"bypassCSP": True} | options)
        return self

    def second_tab(self):
        """The same chat, which the proxy gives to either worker."""
        return Page(self._peer, self.run("return openTab(page.url())"))

    def reload(self):
        self.run("await page.reload(); await page.waitForSelector('article')")

    def type(self, text):
        self.run("await page.fill('#prompt', %s)", text)

    def enter(self, text):
        self.type(text)
        self.run("await page.press('#prompt', 'Enter')")

    def say(self, text):
        self.wait_for("#send")
        self.enter(text)

    def click(self, name, count=1):
        button = "page.getByRole('button', { name: %s, exact: true }).first()"
        self.run(f"await {button}.click({{ clickCount: %s, delay: %s }})", name, count, 60 * (count - 1))

    def wait_for(self, selector):
        self.run("await page.waitForSelector(%s)", selector)

    def texts(self, selector):
        """The text of each match, once the answer has ended."""
        self.wait_for("#send")
        return self.run("return page.locator(%s).allTextContents()", selector)

    def get(self, expression):
        return self.run("return page.evaluate(%s)", expression)

    @property
    def draft(self):
        return self.run("return page.inputValue('#prompt')")


@pytest.fixture(scope="module")
def browser():
    names = [os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome"]
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("needs Chromium, on PATH or named by CHROMIUM")
    with node("browser.mjs", program, needs="playwright-core") as peer:
        yield Page(peer)


@pytest.fixture
def page(browser, workers, provider):
    return browser.open(workers)


def begin_long_answer(page, prompt="Long"):
    page.say(prompt)
    page.wait_for(".assistant :text('Once')")


def test_the_demo_calls_tools_and_asks_for_approval(browser, demo):
    page = browser.open(demo)
    assert "scripted" in page.texts("#model")[0]
    assert "scripted" in demo.output
    page.click("What is the weather in Oslo and Lisbon?", count=2)
    assert page.texts(".tool.done dd") == ["Oslo", "Lisbon"]
    for choice, status, said in [("Approve", "Done", "Sent to bo@example.com"), ("Deny", "Denied", "All right")]:
        page.say("Email bo@example.com")
        assert page.texts(".status")[-1] == "Needs approval"
        page.click(choice)
        assert page.texts(".status")[-1] == status
        assert said in page.texts(".assistant .text")[-1]
    assert len(page.texts("article")) == 6
    assert page.texts(".failed, .error, #notice:not(:empty)") == []


@pytest.mark.parametrize(
    ("asked", "cities"),
    [
        ("weather in Århus, São Paulo and Rome today?", 3),
        ("the weather in three cities: Oslo, Rome and Lima", 3),
        ("weather in 東京", 1),
        ("weather for tomorrow in 서울 and תל אביב: is it warm?", 2),
        ("weather in paris", 0),
        ("weather in Rome and bonn", 0),
    ],
)
def test_the_demo_says_when_it_cannot_make_out_the_cities(demo, asked, cities):
    stream = post(demo, {"id": asked, "message": {"role": "user", "parts": [{"type": "text", "text": asked}]}}).text
    assert stream.count("tool-output-available") == cities
    assert ("cannot" in stream) == (not cities)


def test_a_reload_during_an_answer_loses_nothing(page, provider):
    begin_long_answer(page)
    page.type("Half a thought")
    page.reload()
    page.wait_for(".assistant :text('Once')")
    provider.go_on()
    assert page.texts("article") == ["Long", "Once upon a time."]
    assert (page.draft, len(provider.requests)) == ("Half a thought", 1)


def test_an_approval_outlasts_a_reload_an_outage_and_a_restart_and_runs_once(page, workers, address):
    page.say(f"Email {address}")
    page.wait_for(".asking")
    page.reload()
    with workers.down():
        page.click("Approve")
        page.wait_for("#notice:not(:empty)")
        assert page.texts("#notice") == ["The server could not be reached. Try again."]
    assert address not in workers.output
    page.click("Approve", count=2)
    page.wait_for("text=Noted.")
    assert page.texts(".status") == ["Done"]
    assert workers.output.count(address) == 1
    assert page.get("document.activeElement.id") == "prompt"


def test_with_the_response_to_approve_lost_the_card_shows_what_happened(page, workers, address):
    page.say(f"Email {address}")
    workers.lose_response_to = b"POST"
    page.click("Approve")
    page.wait_for("text=Noted.")
    assert page.texts(".status, #notice") == ["Done", ""]
    assert workers.output.count(address) == 1


def test_a_double_click_decides_one_call_of_two(page, workers, address):
    page.say(f"Email a{address} b{address}")
    page.click("Deny", count=2)
    page.wait_for(".status:text('Denied')")
    assert page.texts(".status") == ["Denied", "Needs approval"]
    page.click("Approve")
    assert page.texts(".status") == ["Denied", "Done"]
    assert [workers.output.count(f"'{each}{address}") for each in "ab"] == [0, 1]


def test_a_message_in_place_of_a_decision_runs_nothing(page, workers, address):
    page.say(f"Email {address}")
    page.say("Never mind")
    assert page.texts(".status, .assistant .text") == ["Not run", "Re: Never mind"]
    assert address not in workers.output


def test_a_double_click_on_send_or_stop_is_one_action(page, provider):
    page.type("Long")
    page.click("Send", count=2)
    page.wait_for(".assistant :text('Once')")
    provider.go_on(1)
    page.wait_for(".assistant :text('Once upon')")
    page.type("Half a thought")
    page.click("Stop", count=2)
    assert page.texts("article p") == ["Long", "Once upon", "Stopped."]
    eventually_sync(lambda: provider.hang_ups == 1)
    assert (page.draft, page.get("document.activeElement.id")) == ("Half a thought", "prompt")
    page.say("Again")
    assert page.texts(".assistant .text") == ["Once upon", "Re: Again"]
    assert [each.text for each in provider.requests[1].messages] == ["Long", "Once upon", "Again"]


def test_an_outage_keeps_the_text_and_the_answer_goes_on_after_it(page, workers, provider):
    begin_long_answer(page)
    with workers.down(signal.SIGTERM):
        page.enter("Hi")
        page.wait_for("#notice:has-text('The server could not be reached. Your message is kept')")
        assert page.draft == "Hi"
    provider.go_on()
    assert page.texts("article") == ["Long", "Once upon a time."]
    page.click("Send")
    assert page.texts("article, #notice")[2:] == ["Hi", "Re: Hi", ""]


def test_a_message_whose_response_was_lost_arrives_once(page, workers, provider):
    workers.lose_response_to = b"POST"
    page.say("Hi")
    page.wait_for("text=Re: Hi")
    assert (page.texts("article, #notice"), page.draft) == (["Hi", "Re: Hi", ""], "")


def test_enter_during_an_answer_steers(page, provider):
    begin_long_answer(page)
    with_response = "const stored = page.waitForResponse('**/steer'); await page.keyboard.press('Enter'); await stored"
    page.type("Shorter")
    page.run(with_response)
    page.reload()
    page.wait_for(".queued:has-text('Shorter')")
    provider.go_on()
    assert page.texts("article p") == ["Long", "Once upon a time.", "Shorter", "Re: Shorter"]
    assert page.texts(".steering") == ["Shorter"]
    assert provider.asked == ["Long", "Shorter"]


def test_a_selection_and_the_scroll_position_survive_streaming(page, provider):
    begin_long_answer(page, "Tall")
    assert page.get("document.querySelector('main').scrollTop") > 500
    page.get("""{
        const text = document.querySelector('.assistant p').firstChild;
        getSelection().setBaseAndExtent(text, 0, text, 4);
        document.querySelector('main').scrollTop = 300;
    }""")
    provider.go_on()
    assert page.texts(".assistant")[0].endswith("a time.")
    assert page.get("[getSelection().toString(), document.querySelector('main').scrollTop]") == ["Once", 300]


def test_right_to_left_text(page):
    page.say("מה שלומך?")
    page.wait_for(".assistant p")
    directions = "[...document.querySelectorAll('article p')].map((each) => getComputedStyle(each).direction)"
    assert page.get(directions) == ["rtl", "rtl"]


def test_html_stays_text(page):
    page.say(HTML)
    assert page.texts("#log :is(.text, .reasoning, dt, dd)").count(HTML) == 5
    assert page.texts("#log :is(img, script, b)") == []


def test_a_failure_is_shown_without_the_providers_words(page):
    page.say("Fail")
    assert page.texts(".error") == ["The response failed (AuthenticationFailed)."]
    assert "4711" not in page.texts("body")[0]


def test_a_refused_prompt_is_marked_and_the_chat_goes_on(page, provider):
    page.say("Refuse")
    assert page.texts(".from-user .note") == ["Refused. The model will not see this message again."]
    page.say("Hi")
    assert page.texts(".assistant .text") == ["Re: Hi"]
    assert provider.asked == ["Hi"]


def test_each_decision_is_stored_when_it_is_made(page, workers, address):
    page.say(f"Email a{address} b{address}")
    other = page.second_tab()
    other.wait_for(".asking")
    page.click("Deny")
    other.wait_for(".status:text('Denied')")
    page.reload()
    for tab in (page, other):
        assert tab.texts(".status") == ["Denied", "Needs approval"]
    other.click("Approve")
    page.wait_for("text=Noted.")
    assert page.texts(".status") == ["Denied", "Done"]
    assert [workers.output.count(f"'{each}{address}") for each in "ab"] == [0, 1]


def test_every_tab_follows_a_message_steering_and_a_stop(page, provider):
    others = [page.second_tab() for _ in range(2)]
    begin_long_answer(page)
    for other in others:
        other.wait_for(".assistant :text('Once')")
    others[0].enter("Shorter")
    page.wait_for(".turn:has(.queued:has-text('Shorter')) .note:text('Waiting')")  # The answer still hangs.
    page.click("Stop")
    for tab in (page, *others):
        tab.wait_for("text=Re: Shorter")
        assert tab.texts("article p") == ["Long", "Once", "Stopped.", "Shorter", "Re: Shorter"]


def test_after_two_steering_messages_and_a_stop_each_shows_once(page, provider):
    begin_long_answer(page)
    page.enter("Tall")
    page.enter("Second")
    page.second_tab().wait_for(".queued:has-text('Second')")
    page.click("Stop")
    page.wait_for(".assistant :text('line')")
    sent = "return page.locator('.user').allTextContents()"
    assert page.run(sent) == ["Long", "Tall", "Second"]
    provider.go_on()
    page.wait_for("text=Re: Second")
    assert page.texts(".user") == ["Long", "Tall", "Second"]


def test_ctrl_c_is_clean_the_answer_says_that_it_starts_over_and_a_failed_stop_is_forgotten(page, workers, provider):
    begin_long_answer(page)
    other, before = page.second_tab(), len(workers.output)
    with workers.down(signal.SIGINT) as statuses:
        assert (statuses, workers.output[before:]) == ([0, 0], "")
        page.click("Stop")
        page.wait_for("#notice:has-text('may not have stopped')")
    for tab in (page, other):
        tab.wait_for(".note:has-text('starts over')")
    assert page.get("document.querySelector('#notice').textContent") == ""
    provider.go_on()
    assert page.texts("article") == ["Long", "Once upon a time."]


def test_lookups_that_a_kill_cut_off_run_again(page, workers):
    begun = workers.output.count("A lookup began.")
    workers.hold.touch()
    page.say("Weather Oslo Rome Lima")
    eventually_sync(lambda: workers.output.count("A lookup began.") == begun + 3)
    with workers.down():
        workers.hold.unlink()
    page.wait_for("text=Noted.")
    assert page.texts(".status") == ["Done"] * 3


def test_editing_and_regenerating_show_in_every_tab(page, provider):
    for text in ("One", "Two", "Three"):
        page.say(text)
    other = page.second_tab()
    page.type("Half a thought")
    page.run("await page.getByRole('button', { name: 'Edit' }).nth(1).click()")
    assert page.draft == "Two"
    page.enter("Count")
    other.wait_for("text=Answer 4")
    assert (provider.asked, page.draft) == (["One", "Count"], "Half a thought")
    other.click("Regenerate", count=2)
    page.wait_for("text=Answer 5")
    page.reload()
    for tab in (page, other):
        assert tab.texts("article") == ["One", "Re: One", "Count", "Answer 5"]


def test_the_list_has_each_chat_under_its_title(page, provider):
    page.say(HTML)
    page.wait_for("#chats a[aria-current]")
    page.run("await page.click('#new'); await page.waitForSelector('#welcome')")
    page.say("Second chat")
    page.wait_for("#chats a[aria-current]:text('Second chat')")
    newest, older = page.texts("#chats a")[:2]
    assert (newest, older[:20], page.texts("#chats img")) == ("Second chat", HTML[:20], [])
    page.run("await page.locator('#chats a').nth(1).click(); await page.waitForSelector('.reasoning')")
    page.click("Edit")
    page.enter("Renamed")
    page.wait_for("#chats a:first-child:text('Renamed')")


def test_on_a_phone_all_fits_and_buttons_are_large_enough(browser, workers, provider, address):
    page = browser.open(workers, viewport={"width": 360, "height": 640}, isMobile=True, hasTouch=True)
    page.say(f"Email {address}")
    page.wait_for(".asking")
    page.click("Chats")
    page.wait_for("#chats a")
    boxes = page.get("[...document.querySelectorAll('button, a')].map((each) => each.getBoundingClientRect().toJSON())")
    shown = [each for each in boxes if each["width"]]
    assert len(shown) > 6
    assert all(min(each["width"], each["height"]) >= 44 and each["right"] <= 360 for each in shown)


def test_the_models_name_is_asked_for_again(page):
    page.run("await page.route('**/api/model', (route) => route.abort(), { times: 1 }); await page.reload()")
    page.wait_for("#model:text('vllm:m')")
