import itertools
import json
from datetime import date

import jinja2
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from chats import CHATS, TOOLS

TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def request(messages=CHATS[0], tools=None, **variables):
    return {
        "messages": json.dumps(messages),
        "tools": json.dumps(tools),
        "special_tokens": json.dumps(TOKENS),
        "variables": json.dumps(variables),
    }


def oracle(source, messages=CHATS[0], **options):
    messages = [{k: v for k, v in m.items() if v is not None} for m in messages]
    return render_jinja_template([messages], chat_template=source, **TOKENS, **options)[0][0]


def text_or_error(source, case):
    try:
        return oracle(source, **case)
    except (jinja2.TemplateError, TypeError, AttributeError) as error:
        return error


def test_real_templates_render_as_in_transformers(probe, real_template):
    source = real_template.read_text()
    endings = [
        {"add_generation_prompt": False},
        {"add_generation_prompt": True},
        {"add_generation_prompt": True, "enable_thinking": False},
    ]
    cases = [
        {"messages": messages, "tools": tools, **ending}
        for messages, tools, ending in itertools.product(CHATS, [None, TOOLS], endings)
    ]
    day = None
    while day != date.today():  # Some templates print the date, so both must render on one day.
        day = date.today()
        answers = probe("template", source, [request(**case) for case in cases])
        expectations = [text_or_error(source, case) for case in cases]
    assert any("text" in answer for answer in answers), answers[0]
    for case, answer, expected in zip(cases, answers, expectations, strict=True):
        if isinstance(expected, Exception):
            is_raised_by_template = type(expected) is jinja2.TemplateError
            assert "error" in answer, (expected, case)
            assert not is_raised_by_template or answer["error"].endswith(str(expected))
        else:
            assert answer == {"text": expected}, case


DATA = {
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 4}, {"name": "Cy", "age": 30}],
    "numbers": [1.0, 1e16, 1e-5, 0.1, -0.0, 123456789.125, 2**64 - 1, -(2**70)],
    "odd": 'é😀 "it\'s"\\\n\x01\x7f\xa0\u200b',
    "schema": {"items": 1, "b": None, "a": [], "c": {}},
}

EXPRESSIONS = [
    "1 + 2 * 3 - 4 / 8, -7 // 2, -7 % 3, 7.5 % -2, 7.5 // 2, 2 ** 10, 2 ** -1, -2 ** 2, 1_000, 1e3",
    "1 ~ 2 * 3 ~ none ~ missing, 'ab' * 2, 2 * [0], [1] + [2], 'a' 'b', -3 | abs",
    "1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, [1, 2] <= [1, 3], 'b' >= 'a', {1: 2} == {1: 2}",
    "'b' in 'abc', 2 not in [1], 'a' in schema, 1 in missing, not 1 in [1]",
    "0 or '', 1 and 'x', missing or none, 'y' if [] else 'n', ('y' if false) ~ '!'",
    "odd[1], odd[-1], odd[::-1], odd[1:4], odd[-99:99:2], odd | length, people[5:0:-1], people.0",
    r"'\x41\u00e9\U0001F600\101\t\q', '}}', {'a': {'b': 1}}, numbers, odd, [odd], schema",
    "schema['items'], schema.items() | map('first') | list, schema.keys() | list",
    "schema.values() | list, schema.get('z'), schema.get('z', 1), schema.z is defined",
    "numbers | tojson, odd | tojson, odd | tojson(ensure_ascii=true), {1: true} | tojson",
    "schema | tojson(indent=2), schema | tojson(sort_keys=true, separators=(',', ':'))",
    "' a  b '.split(), ' a b c '.split(none, 1), 'a,,b,'.split(','), 'a,b,c'.split(',', 1)",
    "'xxaxx'.strip('x'), ' a '.lstrip(), ' a\u3000'.rstrip(), 'éaé' | trim('é'), odd.find('it')",
    "'aaa'.replace('a', 'b', 2), 121 | replace(1, 3), '-'.join(['a', 'b']), 'Straße'.upper()",
    "'ab'.startswith(('x', 'a')), 'ab'.endswith('a'), \"it's a-B\".title(), \"it's a-B\" | title",
    "'hELLO' | capitalize, 'É' | lower, 'a\\n\\nb\\n' | indent(2), 'a\\n\\nb' | indent('>', 1, 1)",
    "'12' | int, '1.9' | int, 'x' | int(7), 2.5 | int, '1e2' | float, none | float",
    "missing | default, missing | d(1), '' | default('e', true), none | default(1)",
    "people | sort(attribute='name') | join('/', 'name'), people | sort(true, attribute='age')",
    "people | selectattr('age', 'gt', 5) | map(attribute='name') | map('upper') | list",
    "people | rejectattr('x') | map(attribute='x', default=0) | list, [0, 1] | select | list",
    "range(9) | reject('odd') | list, range(5, 0, -2) | list, ['a', 'A', 'b'] | unique | list",
    "[2, 9, 1] | min, [2, 9, 1] | max, 'abc' | last, [1, 2] | reverse | list, missing | length",
    "{'b': 1, 'A': 2} | dictsort | map('join') | list, dict(schema, b=1, **{'z': 2})",
    "1 is number, true is integer, 1.0 is float, 'a' is sequence, none is iterable, 0 is false",
    "6 is divisibleby 3, 1 is sameas true, 1 is not in [1], missing is iterable, [] is mapping",
    "(), (1,), (1, 'a')[:1] + (2,), (1,) * 2, (1, 2) == [1, 2], schema | dictsort, (1,) | tojson",
    "schema.items(), schema.keys(), schema.values(), schema.keys()[0] is defined",
    "'y' if [0] | select else 'n', 'y' if {}.keys() else 'n', ([1] | select)[0] is defined",
    "[1] | map('abs') is sequence, [1] | unique is iterable, [1] | reverse == [1]",
    "('<a>' + '<' | safe + odd + '&') ~ '>', ((('<' | safe | trim) * 2)[1:][0] + '>') ~ 1",
    "'a' | safe == 'a', 'a' | safe is sequence, schema['b' | safe]",
    "'<' | safe | replace(1, 2) + '>'",
    "tools, documents, bos_token, strftime_now('%Y') | length, strftime_now is defined",
]

STATEMENTS = [
    "a\n  {% if true %}\n  b\n  {% endif %}\n  {# c #}\n  {{ 1 }}\n\n",
    "a \n {%- if true -%} \n b {%+ endif +%}\n {{- 1 -}} \n {#- c -#} d {% if 1 %} {% endif %}",
    "a\r\n{% if false %}b{% elif 0 %}c{% else %}\r\nd{% endif %}\r\n{ } {",
    "{% set x = 1 %}{% for i in [1, 2] %}{{ x }}{% set x = 5 %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% set n = namespace(t=0) %}{% for p in people %}{% set n.t = n.t + p.age %}{% endfor %}"
    "{{ n.t }}{{ n.other }}",
    "{% for c in 'abcd' if c != 'b' %}{{ [loop.index, loop.revindex0, loop.first, loop.last] }}"
    "{{ loop.previtem }}{{ loop.nextitem }}{{ loop.length }}{% endfor %}",
    "{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i > 3 %}{% break %}{% endif %}"
    "{% for j in [] %}x{% else %}{{ i }}{% endfor %}{% endfor %}",
    "{% for k, v in schema | items %}{{ k }}={{ v }};{% endfor %}{% set a, b = 1, 2 %}{{ b }}",
    "{% macro f(n, s='!' * n) %}{{ n }}{{ s }}{{ g }}{{ i }}{{ f(n - 1, s=s) if n }}{% endmacro %}"
    "{% set g = 'g' %}{% for i in [7] %}{{ f(2) | upper }}{% endfor %}",
    "{% set t %} {{ 1 }} {% endset %}[{{ t }}]{% generation %}a{% endgeneration %}",
]


@pytest.mark.parametrize("source", [*("{{ [" + e + "] }}" for e in EXPRESSIONS), *STATEMENTS])
def test_the_language_is_jinjas(probe, source):
    assert probe("template", source, [request(**DATA)]) == [{"text": oracle(source, **DATA)}]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{% set g = [1, 2] | select %}{{ g | first }}{{ g | list }}", "generator is read twice"),
        ("{% set g = [1, 2] | select %}{{ 1 in g }}{{ 1 in g }}", "generator is read twice"),
        ("\n{{ raise_exception('No ' ~ 1) }}", "chat template: line 2: No 1"),
        ("\n\n{{ a.b }}", "line 3: 'a' is undefined"),
        ("{{ 'a' + none }}", "cannot apply '+' to a string and none"),
        ("{{ 1 // 0 }}", "division by zero"),
        ("{{ 2 ** 64 }}", "does not fit in 64 bits"),
        ("{{ 1 | wordwrap }}", "the filter 'wordwrap' is not supported"),
        ("{{ 1 | int(base=2) }}", "int: the argument 'base' is not supported"),
        ("{{ 'a'.zfill(2) }}", "cannot call 'zfill'"),
        ("{{ ('a' | safe).split() }}", "of a `safe` string are not supported"),
        ("{% include 'a' %}", "the tag 'include' is out of place or not supported"),
        ("{% break %}", "the tag 'break' is out of place"),
        ("{% if 1 %}\na", "line 2: expected 'endif', found the end"),
        ("{{ 1 + }}", "expected an expression, found '}}'"),
        ("\n{{ 'a }}\n\n", "line 2: a string has no closing quote"),
        ("", "the chat template is empty"),
        ("{# a", "this comment has no '#}'"),
        (b"caf\xe9", "byte 3 is not UTF-8"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_errors_name_their_cause(probe, source, message):
    assert message in probe("template", source, [request()])[0]["error"]


@pytest.mark.parametrize("trim", ["", "| trim"])
@pytest.mark.parametrize("content", ["It is ", [{"type": "text", "text": "It is "}]])
def test_continues_the_final_message(probe, trim, content):
    text = "m.content if m.content is string else m.content[0].text"
    source = f"{{% for m in messages %}}{{{{ ({text}) {trim} }}}}<end>{{% endfor %}}"
    source += "{{ add_generation_prompt }}"
    messages = [*CHATS[0], {"role": "assistant", "content": content}]
    expected = oracle(source, messages, continue_final_message=True)
    answers = probe("template", source, [request(messages, continue_final_message=True)])
    assert answers == [{"text": expected}]
    assert expected.endswith("It is" if trim else "It is ")


def test_checks_the_conversation(probe):
    faults = [{"messages": "[]"}, {"messages": '["hi"]'}, {"tools": "{}"}, {"variables": "{"}]
    errors = [a["error"] for a in probe("template", "a", [request() | fault for fault in faults])]
    assert errors[0] == "messages: there are none"
    assert errors[1].startswith("messages[0]: expected a mapping")
    assert errors[2] == "tools: expected a list, found a mapping"
    assert errors[3].startswith("template variables is not valid JSON")


def test_takes_a_template_and_tokens_as_checkpoints_save_them(probe):
    tokens = json.dumps({"bos_token": None, "eos_token": {"content": "</s>", "lstrip": False}})
    source = "\ufeff{{ bos_token }}{{ eos_token }}\r\n"
    assert probe("template", source, [request() | {"special_tokens": tokens}]) == [{"text": "</s>"}]
