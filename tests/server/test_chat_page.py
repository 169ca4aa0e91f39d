"""The page at /, in Chromium."""

import json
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

# The page's requests are noted. With `window.script`, it gets that for an answer, in small pieces.
NOTE_REQUESTS = r"""{
    const realFetch = fetch;
    window.fetch = async (path, options) => {
        window.asked = JSON.parse(options.body);
        if (!window.script) return realFetch(path, options);
        const events = script.match(/[^]{1,7}/g).map(content =>
            JSON.stringify({ choices: [{ delta: { content }, token_ids: [0] }] }));
        return new Response([...events, "[DONE]"].map(event => `data: ${event}\n\n`).join(""));
    };
}"""
CUE_REASONING = r"""{
    const realFetch = fetch;
    window.fetch = (path, options) => realFetch(path, { ...options, body: JSON.stringify(
        { ...JSON.parse(options.body), chat_template_kwargs: { cue: "<reason>" } }) });
}"""
LINK = 'target="_blank" rel="noopener noreferrer"'
MARKDOWN = {
    "## A *b* **c** ~~d~~ `<e> &amp;`": (
        "<h2>A <em>b</em> <strong>c</strong> <del>d</del> <code>&lt;e&gt; &amp;amp;</code></h2>"
    ),
    "3. a\n   - b\n4. c": (
        '<ol start="3"><li><span>a</span><ul><li><span>b</span></li></ul></li>'
        "<li><span>c</span></li></ol>"
    ),
    "> it's\n> 1 < 2\n\n---": "<blockquote><p>it's<br>1 &lt; 2</p></blockquote><hr>",
    "|a|\n|-:|\n|b|": (
        '<table><tr><th style="text-align: right;">a</th></tr>'
        '<tr><td style="text-align: right;">b</td></tr></table>'
    ),
    "```html\n<b>*a*</b>": (
        '<div class="code"><div>html<button>Copy</button></div>'
        "<pre><code>&lt;b&gt;*a*&lt;/b&gt;</code></pre></div>"
    ),
    "[a](https://a.test/?b&c)": (
        f'<p><a href="https://a.test/?b&amp;c" title="https://a.test/?b&amp;c" {LINK}>a</a></p>'
    ),
    "![a](http://a.test/)": (
        f'<p><a href="http://a.test/" title="http://a.test/" {LINK}>[image: a]</a></p>'
    ),
}
ONLY_TEXT = [
    "<script>throw 1</script>",
    "<img src=x onerror='throw 1'> <!-- a --> <style>*{}</style>",
    "[a](javascript:throw(1)) [b]( JaVaScRiPt:throw(1)) <javascript:throw(1)>",
    "[a](data:text/html,b) [c](//a.test) [d](/metrics) ![e](data:image/png,f)",
    ">" * 20000 + " a",
]


def texts(browser, kind):
    return browser.evaluate(f"[...document.querySelectorAll('.{kind}')].map(e => e.innerText)")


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


def test_markdown_settings_and_a_reload(start, model, tmp_path):
    with (
        start(model("noise"), model("qwen"), "--api-key=sesame") as server,
        Browser(tmp_path / "profile", width=360) as browser,
    ):

        def reload():
            browser.evaluate("window.isOld = true; location.reload()")
            browser.wait("!window.isOld && document.getElementById('model')?.value")
            browser.evaluate(NOTE_REQUESTS)

        def answer_to(script):
            browser.evaluate(f"window.script = {json.dumps(script)}")
            say(browser, "Go")
            return "[...log.querySelectorAll('.assistant')].at(-1)"

        browser.open(server.url)
        browser.wait("!key.hidden")
        browser.type("#key", "sesame")
        reload()
        for script, html in MARKDOWN.items():
            assert browser.evaluate(answer_to(script) + ".innerHTML") == html
        for script in ONLY_TEXT:
            shown = answer_to(script)
            assert browser.evaluate(shown + ".textContent") == script
            assert browser.evaluate(shown + ".querySelectorAll('*').length") == 1
        answer_to("```\n" + "wide " * 99 + "\n```\n" + "|wide" * 30 + "\n" + "|-" * 30)
        assert browser.evaluate("[log.scrollWidth <= 360, document.body.scrollWidth]") == [
            True,
            360,
        ]

        browser.evaluate("document.getElementById('clear').click()")
        reload()
        assert browser.evaluate("log.children.length") == 0
        browser.evaluate("toggle.click(); model.value = 'qwen'")
        for name, value in {"system": "Be brief.", "temperature": "0", "max_tokens": "99"}.items():
            browser.evaluate(f"settings.elements.{name}.value = {json.dumps(value)}")
        browser.evaluate(CUE_REASONING)
        say(browser, "Why?")
        assert browser.evaluate("log.querySelector('details').open") is False
        reasoning = browser.evaluate("log.querySelector('details .reasoning').textContent")
        assert reasoning.strip().startswith("Or <tool_call>")
        [answer] = texts(browser, "assistant")
        assert answer.startswith("No.")

        browser.evaluate("message.value = 'A draft'")
        before = browser.evaluate("log.innerHTML")
        reload()
        assert browser.evaluate("log.innerHTML") == before
        say(browser, ".")
        asked = browser.evaluate("asked")
        assert (asked["model"], asked["temperature"], asked["max_tokens"]) == ("qwen", 0, 99)
        assert "top_p" not in asked
        said = [(message["role"], message["content"][:9].strip()) for message in asked["messages"]]
        assert said[:2] == [("system", "Be brief."), ("user", "Why?")]
        assert (said[2][0], said[2][1][:3], said[3]) == ("assistant", "No.", ("user", "A draft."))

        assert browser.errors == []
        assert all(url.startswith((server.url, "data:")) for url in browser.requests)
