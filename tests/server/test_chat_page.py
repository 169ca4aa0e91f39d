"""The page at /, in Chromium."""

import re

import wire
from browser import Browser
from served_models import SCRIPTS

# The page gets an answer's first events one by one, and then nothing until it aborts the request.
HOLD_THE_STREAM = r"""{
    const realFetch = fetch;
    window.fetch = async (path, options) => {
        window.askedModel = JSON.parse(options.body).model;
        const whole = await (await realFetch(path, options)).text();
        const events = whole.split(/(?<=\n\n)/).slice(0, 6);
        return new Response(new ReadableStream({
            start(stream) {
                options.signal.onabort = () => stream.error(options.signal.reason);
            },
            async pull(stream) {
                await new Promise(resolve => setTimeout(resolve, 10));
                if (events.length) stream.enqueue(new TextEncoder().encode(events.shift()));
            },
        }));
    };
}"""


def texts(browser, kind):
    return browser.evaluate(f"[...document.querySelectorAll('.{kind}')].map(e => e.textContent)")


def say(browser, text):
    browser.type("#message", text)
    browser.wait("send.textContent == 'Send'")


def test_a_chat_streams_as_text_with_its_speed(start, model, tmp_path):
    with (
        start(model("qwen"), model("lookup"), model("llama3"), "--api-key=sesame") as server,
        Browser(tmp_path / "profile") as browser,
    ):
        browser.open(server.url)
        browser.wait("!key.hidden")
        assert texts(browser, "error") == ["Enter the server's API key above."]
        browser.type("#key", "sesame")
        names = browser.wait("[...model.options].map(option => option.text).join()")
        assert names == "qwen,llama3"

        questions = ["Say <i>hello</i>", "And again"]
        for question in questions:
            say(browser, question)
        assert texts(browser, "user") == questions
        assert texts(browser, "assistant") == [SCRIPTS["greeting"]] * 2
        assert browser.evaluate("log.querySelectorAll('b, i, img').length") == 0
        assert re.search(r"\d+ tokens · first after \d+ ms", texts(browser, "speed")[0])
        wire.wait_until(lambda: server.log.read_text().count("prompt_tokens=") == 2)
        first, second = map(int, re.findall(r"prompt_tokens=(\d+)", server.log.read_text()))
        assert second > first + len(SCRIPTS["greeting"])

        say(browser, "a" * 5000)
        assert "the model's context holds 4096" in texts(browser, "error")[0]
        assert browser.evaluate("message.value.length") == 5000
        browser.evaluate("document.getElementById('clear').click()")
        assert browser.evaluate("log.children.length") == 0

        # The first tokens show while the answer is still coming, and Stop keeps them.
        browser.evaluate("model.value = 'llama3'; message.value = ''")
        browser.evaluate(HOLD_THE_STREAM)
        browser.type("#message", "Go on")
        browser.wait(r"/tokens\/s · \d+ tokens/.test(log.querySelector('.speed')?.textContent)")
        assert browser.evaluate("[askedModel, send.textContent]") == ["llama3", "Stop"]
        [shown] = texts(browser, "assistant")
        browser.evaluate("send.click()")
        browser.wait("send.textContent == 'Send'")
        [kept] = texts(browser, "assistant")
        assert 0 < len(shown) <= len(kept) < len(SCRIPTS["greeting"])
        assert SCRIPTS["greeting"].startswith(kept)
        assert re.fullmatch(r"[\d.]+ tokens/s · \d+ tokens · [\w ]+ ms", texts(browser, "speed")[0])
        assert texts(browser, "error") == []

        assert browser.errors == []
        assert all(url.startswith((server.url, "data:")) for url in browser.requests)
