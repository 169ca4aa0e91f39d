"""Agents' frameworks, as their guides use them: each calls a tool, and returns a typed object.

Their settings are the defaults, but for a temperature of 0, and for tracing, which is off.
"""

import asyncio
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import agents
import anthropic
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from formats import FORMATS, REPORT, RESULT

QUESTION = "What is the weather in Paris?"


class Report(BaseModel):
    city: str
    degrees: int


class Place(BaseModel):
    city: str


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    for name in os.environ.copy():
        if name.upper().endswith("_PROXY") or name.startswith(("LANGSMITH", "LANGCHAIN", "OTEL")):
            monkeypatch.delenv(name)
    agents.set_tracing_disabled(True)
    hosts, resolve = set(), socket.getaddrinfo

    def resolve_loopback(host, *arguments, **named):
        hosts.add(os.fsdecode(host))
        assert hosts == {"127.0.0.1"}
        return resolve(host, *arguments, **named)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_loopback)
    yield
    assert hosts <= {"127.0.0.1"}


def openai_chat(url, model, weather):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused")
    tool = openai.pydantic_function_tool(Place, name="weather", description=weather.__doc__)
    fields = {"model": model, "tools": [tool], "temperature": 0}
    messages = [{"role": "user", "content": QUESTION}]
    with client.chat.completions.stream(messages=messages, **fields) as stream:
        messages.append(stream.get_final_completion().choices[0].message)
    for call in messages[-1].tool_calls:
        result = weather(call.function.parsed_arguments.city)
        messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    answer = client.chat.completions.parse(messages=messages, response_format=Report, **fields)
    return answer.choices[0].message.parsed


def openai_responses(url, model, weather):
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused")
    tool = openai.pydantic_function_tool(Place, name="weather", description=weather.__doc__)
    fields = {"model": model, "tools": [tool], "temperature": 0}
    items = [{"role": "user", "content": QUESTION}]
    with client.responses.stream(input=items, **fields) as stream:
        output = stream.get_final_response().output
    items += output
    for call in (item for item in output if item.type == "function_call"):
        result = weather(call.parsed_arguments.city)
        items.append({"type": "function_call_output", "call_id": call.call_id, "output": result})
    return client.responses.parse(input=items, text_format=Report, **fields).output_parsed


def anthropic_runner(url, model, weather):
    runner = anthropic.Anthropic(base_url=url, api_key="unused").beta.messages.tool_runner(
        model=model,
        max_tokens=500,
        messages=[{"role": "user", "content": QUESTION}],
        tools=[anthropic.beta_tool(weather)],
        output_format=Report,
        extra_body={"temperature": 0},
    )
    return runner.until_done().parsed_output


def langchain_agent(url, model, weather):
    chat = ChatOpenAI(base_url=f"{url}/v1", api_key="unused", model=model, temperature=0)
    agent = create_agent(chat, [weather], response_format=Report)
    return agent.invoke({"messages": [QUESTION]}, {"recursion_limit": 9})["structured_response"]


def langchain_model(url, model, weather):
    chat = ChatOpenAI(base_url=f"{url}/v1", api_key="unused", model=model, temperature=0)
    messages = [QUESTION, chat.bind_tools([weather]).invoke(QUESTION)]
    for call in messages[-1].tool_calls:
        result = weather(**call["args"])
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return chat.with_structured_output(Report).invoke(messages)


def pydantic_agent(model, weather, output=Report):
    agent = pydantic_ai.Agent(model, tools=[weather], output_type=output)
    return asyncio.run(agent.run(QUESTION, model_settings={"temperature": 0})).output


def pydantic_chat(url, model, weather, output=Report):
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key="unused")
    return pydantic_agent(OpenAIChatModel(model, provider=provider), weather, output)


def pydantic_native(url, model, weather):
    return pydantic_chat(url, model, weather, pydantic_ai.NativeOutput(Report))


def pydantic_responses(url, model, weather):
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key="unused")
    return pydantic_agent(OpenAIResponsesModel(model, provider=provider), weather)


def pydantic_messages(url, model, weather):
    provider = AnthropicProvider(base_url=url, api_key="unused")
    return pydantic_agent(AnthropicModel(model, provider=provider), weather)


def agents_sdk(url, model, weather):
    agents.set_default_openai_client(
        openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="unused"), use_for_tracing=False
    )
    agent = agents.Agent(
        name="Forecaster",
        model=model,
        model_settings=agents.ModelSettings(temperature=0),
        tools=[agents.function_tool(weather)],
        output_type=Report,
    )

    async def run():
        result = agents.Runner.run_streamed(agent, QUESTION)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return asyncio.run(run())


CLIENTS = [
    openai_chat,
    openai_responses,
    anthropic_runner,
    langchain_agent,
    langchain_model,
    pydantic_chat,
    pydantic_responses,
    pydantic_messages,
    agents_sdk,
]


def round_trip(client, server, model):
    """Returns the cities that the tool was asked about, and the client's object."""
    cities = []

    def weather(city: str) -> str:
        """Get the weather in a city."""
        cities.append(city)
        return RESULT

    return cities, client(server.url, model, weather)


# Each format meets a third of the clients, and each client a third of the formats.
@pytest.mark.parametrize(
    ("name", "client"),
    [(name, client) for i, name in enumerate(FORMATS) for client in CLIENTS[i % 3 :: 3]],
)
def test_a_scripted_model(parrots, name, client):
    assert round_trip(client, parrots, name) == (["Zürich"], Report(**REPORT))


def test_a_real_model_that_knows_no_tools(smollm):
    """All at once, since a batch costs little more than one request.

    Each asks for its object as a format. If it must call a tool to give it, so small a model
    calls the first tool again.
    """
    clients = [openai_chat, openai_responses, anthropic_runner]
    clients += [langchain_model, pydantic_native, agents_sdk]
    with ThreadPoolExecutor(len(clients)) as pool:
        trips = {client: pool.submit(round_trip, client, smollm, "smollm") for client in clients}
    for client, trip in trips.items():
        cities, report = trip.result()
        assert ("Paris" in cities[0], type(report)) == (True, Report), client.__name__
