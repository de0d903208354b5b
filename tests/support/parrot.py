"""Prompts for the test model, which repeats the last user message."""

from support.sdks import schema

TOOLS = {"get_weather": schema(["city"], city="string"), "get_time": schema()}
TWO_CALLS = (
    '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n</tool_call>\n'
    '<tool_call>\n{"name": "get_time", "arguments": {}}\n</tool_call>'
)
CALLED = [("get_weather", {"city": "Paris"}), ("get_time", {})]


def filler(tokens: int) -> str:
    words = "river stone green horse cloud table window seven".split()
    return " ".join(words[n * n % 11 % len(words)] for n in range(tokens))
