"""1,000 runs of 40 steps against a server that spoils 5% of its calls. The faults are injected."""

import http.client
import json
import random
from concurrent.futures import ThreadPoolExecutor

from support.processes import Gateway
from support.scripted import calls, chunk, ending, fragment
from support.sdks import PATHS, request_body

RUNS, STEPS, SPOILED = 1000, 40, 0.05


def intended(step: str) -> dict:
    return {"path": f"src/{step}\n.rs", "limit": len(step)}


def faults(step: str) -> list[bytes]:
    meant = intended(step)
    text = json.dumps(meant)
    reordered = json.dumps({"limit": meant["limit"], "path": meant["path"]})
    tagged = f'<tool_call>{{"name": "read_file", "arguments": {text}}}</tool_call>'
    arguments = [
        json.dumps(meant | {"limit": str(meant["limit"])}),
        json.dumps(text),
        text[:-1] + ",}",
        text * 2,
        reordered[:-1],
        text.replace("\\n", "\n"),
        json.dumps({"limit": meant["limit"]}),
        text[:15],
        text[:-2],
    ]
    return [
        *(calls(fragment(0, "a", "read_file", one)) for one in arguments),
        *(calls(fragment(0, "a", name, text)) for name in ("cat", "read_file<|channel|>json")),
        chunk(content=tagged),
        chunk(reasoning_content=tagged),
    ]


def model(body):
    """The same step always gets the same answer; a second question is a new throw."""
    step = body["messages"][0]["content"].split()[-1]
    dice = random.Random(f"{step}/{len(body['messages'])}")
    sound = calls(fragment(0, "a", "read_file", json.dumps(intended(step))))
    answer = dice.choice(faults(step)) if dice.random() < SPOILED else sound
    return [b"".join([answer, *ending()])]


def call_in(text: str) -> dict | None:
    """What a client would run, or None if it must give up."""
    events = [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: {")]
    deltas = [choice["delta"] for event in events for choice in event.get("choices", [])]
    parts = [call["function"] for delta in deltas for call in delta.get("tool_calls", [])]
    try:
        arguments = json.loads("".join(part["arguments"] for part in parts))
        fits = isinstance(arguments["path"], str) and isinstance(arguments["limit"], int)
    except (ValueError, KeyError, TypeError):
        return None
    return arguments if fits and parts[0]["name"] == "read_file" else None


def share_finished(port: int, prompt: str) -> float:
    def finishes(run):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        for step in (f"{run}-{number}" for number in range(STEPS)):
            body = request_body("chat", f"{prompt} {step}") | {"stream": True}
            connection.request("POST", PATHS["chat"], json.dumps(body).encode())
            if (call := call_in(connection.getresponse().read().decode())) is None:
                return False
            assert call == intended(step), "a call with a wrong value was delivered"
        return True

    return sum(ThreadPoolExecutor(4).map(finishes, range(RUNS))) / RUNS


def test_the_gateway_lets_runs_finish_that_bad_calls_would_end(scripted):
    # Days of steps pass in a minute here, so the budget is scaled with them.
    with Gateway(scripted.url, settings="retries.per_minute = 100000") as gateway:
        prompt = scripted.plan(model).prompt
        straight, through = (
            share_finished(p, prompt) for p in (scripted.server_port, gateway.port)
        )
    print(f"finished: {straight:.1%} straight to the server, {through:.1%} through the gateway")
    assert 0.10 < straight < 0.16 and through > 0.90
