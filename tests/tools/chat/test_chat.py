"""run as a chat, and with constraints. Each byte is a token, so a prompt can be read back."""

import fcntl
import json
import re
import subprocess
from pathlib import Path

import pytest

from terminal import PATIENCE, Terminal
from tests.server import served_models

PROMPT = r"\x1b\[\?2004h> "
UP, LEFT, BACKSPACE, CONTROL_C, CONTROL_D = "\x1b[A", "\x1b[D", "\x7f", "\x03", "\x04"


@pytest.fixture(scope="module")
def noise(hvm, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chat") / "noise"
    file = folder.with_suffix(".hvm")
    hvm.ok("compile", folder, *served_models.write(folder, "noise"), "-o", file, "--target=cpu")
    return file


def only(byte):
    return f"--logit-bias={ord(byte)}=1000"


def spelled(tokens):
    return served_models.tokenizer().decode(tokens)


@pytest.fixture
def chat(hvm, noise):
    """Its `say` gives the prompt that some keys lead to. Every answer is "zz"."""
    flags = ("--json", "--system=S", "--max-tokens=2", only("z"))
    with Terminal(hvm.program, "run", noise, *flags, pipes_output=True) as terminal:

        def say(keys):
            terminal.press(keys)
            terminal.read(PROMPT)
            return spelled(json.loads(terminal.process.stdout.readline())["prompt_tokens"])

        terminal.say = say
        terminal.read(PROMPT)
        yield terminal


def test_a_line_is_edited_by_characters_and_recalled(chat):
    first = "[system]S[user]né東京🍞"
    assert chat.say(f"né東x🍞{LEFT}{BACKSPACE}京\r") == first
    assert chat.say(f"{UP}!\r") == f"{first}[assistant]zz[user]né東京🍞!"


@pytest.mark.parametrize("end", ["\r", "\n", "\r\n"])
def test_pasted_lines_are_one_message_and_no_keys(chat, end):
    lines = ["/clear", "", "\tif é:", "x" * 3000]
    keys = f"See: \x1b[200~{end.join(lines)}\x1b[201~\x1b\rtyped\r"
    assert chat.say(keys) == "[system]S[user]See: " + "\n".join([*lines, "typed"])


def test_commands_and_a_dropped_line_are_not_sent(chat):
    chat.say("one\r")
    for keys, shown in {"/help\r": "/clear", "/clera\r": "no command", "/clear\r": "new"}.items():
        chat.press(keys)
        assert shown in chat.read(PROMPT)
    chat.press(f"dropped{LEFT}{CONTROL_C}{CONTROL_C}")
    chat.read("/exit ends the chat")
    chat.read(PROMPT)
    assert chat.say("/usr/bin?\r") == "[system]S[user]/usr/bin?"


def test_the_chat_goes_on_after_a_message_that_is_too_long(chat):
    chat.press("\x1b[200~")
    for _ in range(5):
        chat.press("x" * 1000)
    chat.press("\x1b[201~\r")
    assert "context" in chat.read(PROMPT)
    assert chat.say("short\r") == "[system]S[user]short"


@pytest.mark.parametrize("keys", [CONTROL_D, "/exit\r"])
def test_the_end_leaves_the_terminal_as_it_was(chat, keys):
    chat.press(keys)
    chat.read(r"\x1b\[\?2004l")
    assert chat.process.wait(PATIENCE) == 0
    assert chat.is_as_it_was()


def test_keys_may_come_before_the_prompt(hvm, noise):
    with Terminal(hvm.program, "run", noise, "--max-tokens=3", only("z")) as terminal:
        terminal.press(f"early\r{CONTROL_D}")
        terminal.read("zzz")
        assert terminal.process.wait(PATIENCE) == 0


def test_control_c_stops_an_answer_and_not_the_program(hvm, noise):
    # Its answer would fill the pipe, which is read only after the key is pressed.
    word = next(word for word in served_models.WORDS if word.isalpha() and len(word) > 2)
    flags = (f"--logit-bias={served_models.IDS[word]}=1000", "--threads=1")
    with Terminal(hvm.program, "run", noise, *flags, pipes_output=True) as terminal:
        output = terminal.process.stdout.raw
        fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, 4096)
        for _ in range(2):
            terminal.read(PROMPT)
            terminal.press("go\r")
            answer = output.read(1)
            terminal.press(CONTROL_C)
            terminal.read(r"\^C")
            answer += output.readline()
            assert 0 < answer.count(word) < served_models.CONTEXT - 100
            terminal.read(PROMPT)
            terminal.press("/clear\r")
        terminal.read(PROMPT)
        terminal.press(CONTROL_D)
        assert terminal.process.wait(PATIENCE) == 0


def test_control_characters_reach_a_pipe_but_not_a_terminal(hvm, noise):
    text = "a\x1b]0;b\x07\x9b2J\x08\x7f\tc\nd"
    command = [hvm.program, "run", noise, "--prompt", text, "--echo", "--max-tokens=0"]
    assert subprocess.check_output(command).decode() == text + "\n"
    with Terminal(*command) as terminal:
        assert terminal.read("d\r\n") == "a\\u001b]0;b\\u0007\\u009b2J\\u0008\\u007f\tc\r\nd\r\n"


def test_piped_lines_are_messages_whatever_they_say(hvm, noise):
    command = [hvm.program, "run", noise, "--chat", "--json", "--max-tokens=1", only("z")]
    *_, last = subprocess.check_output(command, input=b'/clear\r\n\n"a\\\n').splitlines()
    assert spelled(json.loads(last)["prompt_tokens"]) == '[user]/clear[assistant]z[user]"a\\'
    done = subprocess.run(command, input=b"\xff\n", capture_output=True)
    assert (done.returncode, b"UTF-8" in done.stderr) == (1, True)


def test_a_template_replaces_the_models_own(hvm, noise):
    Path("t.jinja").write_text("\ufeff{{ messages[0].content }}\n?\n", newline="\r\n")
    command = ("run", noise, "--chat", "--prompt=a", "--max-tokens=1", "--chat-template=t.jinja")
    assert spelled(hvm.json(*command)["prompt_tokens"]) == "a\n?"
    Path("t.jinja").write_text("{% if %}")
    assert "template" in hvm.error(*command)
    Path("t.jinja").unlink()
    assert "cannot read t.jinja" in hvm.error(*command)


def ask(hvm, model, *flags, status=0):
    return hvm.call("run", model, "--chat", "--prompt=a", "--seed=1", *flags, status=status)


def test_each_kind_of_constraint(hvm, noise):
    schema = '{"type": "array", "items": {"type": "boolean"}, "minItems": 2, "maxItems": 2}'
    Path("schema.json").write_text("\ufeff" + schema)
    for given in ("schema.json", "\n " + schema):
        answer = json.loads(ask(hvm, noise, "--json-schema", given).stdout)
        assert list(map(type, answer)) == [bool, bool]
    braces = f"--logit-bias={ord('{')}=500,{ord('}')}=1000"
    assert json.loads(ask(hvm, noise, "--json-object", braces).stdout) == {}
    assert re.fullmatch(r"\d{3}-é\n", ask(hvm, noise, r"--regex=[0-9]{3}-é").stdout)
    Path("g.gbnf").write_text('root ::= "<" word ">"\nword ::= "yes" | "no"\n', newline="\r\n")
    assert ask(hvm, noise, "--grammar=g.gbnf").stdout in ("<yes>\n", "<no>\n")
    for choice in ("[a,b]", "c d"):
        flags = ("--choice=[a,b]", "--choice=c d", only(choice[0]))
        assert ask(hvm, noise, *flags).stdout == choice + "\n"


def test_a_constraint_that_is_not_met_is_an_error(hvm, noise):
    assert "cut short" in ask(hvm, noise, "--regex=a{9}", "--max-tokens=2", status=1).stderr
    unique = '--json-schema={"type": "array", "uniqueItems": true}'
    assert "uniqueItems" in ask(hvm, noise, unique, status=1).stderr
    assert "cannot read absent" in ask(hvm, noise, "--grammar=absent", status=1).stderr


@pytest.mark.parametrize(
    ("cue", "choice"),
    [("<reason>", "No."), ("<cue>", "Fine."), ("<think>", "Fine.")],
    ids=["opened by text", "opened by a special token", "opened by the prompt"],
)
def test_reasoning_stays_out_of_a_constrained_answer(hvm, tmp_path, cue, choice):
    flags = (*served_models.write(tmp_path / "special", "special"), "--device=cpu")
    Path("t.jinja").write_text("{% set end = '</think>' %}" + cue)
    done = ask(hvm, "special", *flags, "--chat-template=t.jinja", "--choice", choice)
    assert done.stdout == choice + "\n"
    assert re.search("<tool_call>.*</tool_call>.?\n$", done.stderr)


def test_an_answer_is_not_taken_for_reasoning_by_its_looks(hvm, noise):
    assert ask(hvm, noise, "--choice=<think>").stdout == "<think>\n"
