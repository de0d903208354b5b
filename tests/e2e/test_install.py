"""What a new user does: install it, and follow the docs."""

import json
import os
import re
import shlex
import subprocess

import pytest

from support.processes import BINARY, ROOT, Gateway, Process, free_port, until
from support.scripted import chunk, ending
from support.sdks import ask

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def cargo(*words, cwd):
    env = os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target/installed")}
    subprocess.run(["cargo", *map(str, words)], cwd=cwd, env=env, check=True)


def from_git(folder):
    """Cargo will not clone while offline, so git does."""
    subprocess.run(["git", "clone", "-q", ROOT.as_uri(), folder / "clone"], check=True)
    return ["--locked", "--path", folder / "clone/gateway"]


def from_crates(folder):
    cargo("package", "--offline", "--no-verify", "--allow-dirty", cwd=ROOT)
    for crate in ROOT.glob("target/installed/package/*.crate"):
        subprocess.run(["tar", "xzmf", crate], cwd=folder, check=True)
    (adapters,), (gateway,) = folder.glob("stillhere-adapters-*"), folder.glob("stillhere-[0-9]*")
    patch = f"patch.crates-io.stillhere-adapters.path={json.dumps(str(adapters))}"
    return ["--config", patch, "--path", gateway]


@pytest.mark.parametrize("source", [from_git, from_crates])
def test_installed_outside_the_checkout_demo_and_serve_work(scripted, tmp_path, source):
    cargo("install", "--offline", "--debug", "--root", tmp_path, *source(tmp_path), cwd=tmp_path)
    binary = tmp_path / "bin/stillhere"
    with Process([binary, "demo"]) as demo:
        assert demo.child.wait(60) == 0
        assert "hangs up" in demo.log and demo.log.count("  call ") == 3
    with Gateway(scripted.url, binary=binary) as gateway:
        plan = scripted.plan([chunk(content="Hello"), *ending()])
        assert ask(gateway.url, "messages", plan.prompt).text == "Hello"


def samples(language: str) -> list[str]:
    pattern = rf"^```{language}\n(.*?)^```"
    return [text for page in PAGES for text in re.findall(pattern, page.read_text(), re.M | re.S)]


@pytest.mark.parametrize("sample", samples("toml"))
def test_every_config_sample_in_the_docs_loads(sample, tmp_path):
    (tmp_path / "config.toml").write_text(sample)
    (tmp_path / "keys.txt").write_text("a-key\n")
    env = {name: "a-key" for name in re.findall(r'env = "(\w+)"', sample)}
    argv = [BINARY, "serve", "--config", tmp_path / "config.toml", "--listen", str(free_port())]
    with Process([*argv, "--upstream", f"127.0.0.1:{free_port()}"], env=env) as gateway:
        until(lambda: "listens on" in gateway.log, 5)


def commands():
    lines = [line for sample in samples("sh") for line in sample.splitlines()]
    return sorted(
        {shlex.join(shlex.split(line, True)) for line in lines if line[:10] == "stillhere "}
    )


@pytest.mark.parametrize("line", commands())
def test_every_command_in_the_docs_runs(gateway, line):
    words = shlex.split(line)[1:]
    if words[0] in ("run", "doctor", "demo"):
        words.insert(1, "--help")  # other tests give these their assistant, model or proxy
    elif words[0] in ("serve", "replay"):
        words += ["--listen", str(free_port())]
    words = [str(ROOT / word) if word.startswith("fixtures") else word for word in words]
    words = [gateway.upstreams[0] if word.startswith("http://") else word for word in words]
    with Process([BINARY, "--config", gateway.config, *words]) as command:
        if words[0] in ("serve", "replay") or "--watch" in words:
            until(lambda: re.search("listens on|replaying|Running", command.log))
        else:
            assert command.child.wait(30) == 0 and command.log, command.log


def test_every_link_in_the_docs_leads_to_a_file():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
