"""Runs a real assistant, headless, through `stillhere run`, from an empty home folder."""

import json
import os

from support.processes import BINARY, KIT, Process
from support.scripted import calls, chunk, ending, fragment

SHELL_TOOLS = {
    "claude": ("Bash", "command"),
    "codex": ("exec_command", "cmd"),
    "opencode": ("bash", "command"),
}
HEADLESS = {
    "claude": ["--permission-mode", "acceptEdits", "--allowedTools", "Bash", "-p"],
    "codex": ["exec", "--skip-git-repo-check", "--sandbox", "danger-full-access"],
    "opencode": ["run"],
}
OFFLINE = {
    "PATH": f"{KIT}/clients/node_modules/.bin:{os.environ['PATH']}",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
}


def assistant(client: str, prompt: str, *flags: str) -> Process:
    return Process([BINARY, "run", client, *flags, "--", *HEADLESS[client], prompt], env=OFFLINE)


def two_commands(client: str, silence: float):
    """A model that runs two commands side by side, and then says that it is done."""
    tool, parameter = SHELL_TOOLS[client]
    lines = [json.dumps({parameter: f"echo ran >> {name}.txt"}) for name in "ab"]

    def model(body):
        if not body.get("tools") or any(m["role"] == "tool" for m in body["messages"]):
            return [chunk(content="All done."), *ending()]
        both = calls(*(fragment(n, f"c{n}", tool, line) for n, line in enumerate(lines)))
        return [chunk(reasoning="Two."), chunk(content="Both."), silence, both, *ending()]

    return model
