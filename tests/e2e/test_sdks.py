"""The vendors' SDKs over real sockets, on streams that no real server can be made to send."""

import json
import time

import anthropic.types
import openai.types.chat
import openai.types.responses
import pytest
from pydantic import TypeAdapter

from support.processes import ROOT, Gateway, replay, until
from support.scripted import CUT, Reply, calls, chunk, ending, fragment
from support.sdks import DIALECTS, PATHS, ask, request_body, send, send_prompt

every_dialect = pytest.mark.parametrize("dialect", DIALECTS)
READ = fragment(0, "a", "read_file", '{"path":"a.rs"}')
AWKWARD = 'a\u2028b\x85c 🦀 "d"\n\ndata: e'
ANSWER = [chunk(reasoning="Hm."), chunk(content=AWKWARD), calls(READ), *ending("tool_calls")]


@every_dialect
@pytest.mark.parametrize("stream", [True, False])
def test_heartbeats_keep_each_sdk_and_leave_no_trace(scripted, gateway, dialect, stream):
    plan = scripted.plan([2.5, *ANSWER[:2], 2.5, *ANSWER[2:]])
    answer = ask(gateway.url, dialect, plan.prompt, stream=stream, timeout=2)
    assert (answer.error, answer.reasoning, answer.text) == (None, "Hm.", AWKWARD)
    assert (answer.calls, answer.usage) == ([("read_file", {"path": "a.rs"})], (41, 7))


@every_dialect
def test_a_cut_stream_is_an_error_in_each_sdk(scripted, gateway, dialect):
    plan = scripted.plan([*ANSWER[:3], 0.2, CUT])
    answer = ask(gateway.url, dialect, plan.prompt)
    assert "connection_lost" in answer.error and answer.calls == []


@pytest.mark.parametrize(
    "dialect, kind",
    [
        ("chat", openai.types.chat.ChatCompletionChunk),
        ("messages", anthropic.types.RawMessageStreamEvent),
        ("responses", openai.types.responses.ResponseStreamEvent),
    ],
)
def test_every_event_fits_the_sdks_own_types(scripted, gateway, dialect, kind):
    scripts = [ANSWER, [chunk(content="Hi"), *ending("length")]]
    scripts += [[chunk(content="Hi"), 0.1, CUT]] * (dialect == "responses")
    for script in scripts:
        events = send_prompt(gateway.port, dialect, scripted.plan(script).prompt).events
        assert len(events) >= 3
        for event in events:
            if event.get("type") != "keepalive":  # OpenAI sends it too, but gives it no type
                TypeAdapter(kind).validate_python(event)


def test_a_late_refusal_without_a_stream_arrives_and_breaks_the_connection(scripted, gateway):
    plan = scripted.plan([3, Reply(400, {"error": {"message": "unknown sampler"}})])
    wire = send_prompt(gateway.port, "chat", plan.prompt, stream=False)
    assert (wire.status, wire.complete) == (200, False) and "unknown sampler" in wire.text


def test_a_closed_socket_stops_the_server(scripted, gateway):
    plan = scripted.plan([chunk(content="Hi"), 60])
    send_prompt(gateway.port, "chat", plan.prompt, hang_up_after=2)
    until(lambda: plan.seen and plan.seen[0].dropped_at, 10)


def test_proxy_variables_and_redirects_are_not_followed(scripted):
    with Gateway(scripted.url, env={"HTTP_PROXY": "http://127.0.0.1:1"}) as gateway:
        plan = scripted.plan([Reply(307, {}, {"Location": scripted.url + "/chat/completions"})])
        assert "redirects" in ask(gateway.url, "chat", plan.prompt).error
        assert len(plan.seen) == 1


def test_a_huge_request_with_half_an_emoji_arrives_whole(scripted, gateway):
    plan, tail = scripted.plan(ANSWER), "x" * 20_000_000
    send(gateway.port, PATHS["messages"], request_body("messages", f"{plan.prompt}\ud83d{tail}"))
    assert plan.seen[0].body["messages"][0]["content"] == f"{plan.prompt}\ufffd{tail}"


def test_replay_injects_each_fault():
    folder = ROOT / "fixtures/llama-tool-parallel"

    def played(*flags):
        body = json.loads((folder / "request.json").read_text())
        with replay(folder, "--speed", "inf", "--times", "1", *flags) as server:
            started = time.monotonic()
            spoiled = send(server.port, PATHS["chat"], body)
            took = time.monotonic() - started
            assert send(server.port, PATHS["chat"], body).text.endswith("[DONE]\n\n")
        return spoiled, took

    assert played("--silence", "1s")[1] >= 1
    assert played("--fail", "503")[0].status == 503
    assert not played("--cut")[0].complete
    merged = played("--merge-calls")[0].events
    assert [len(e["choices"][0]["delta"].get("tool_calls", [])) for e in merged] == [0, 2, 0]
