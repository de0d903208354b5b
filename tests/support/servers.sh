#!/usr/bin/env bash
# A real llama-server and a real Ollama for tests, on CPU, on loopback.
#
#   servers.sh install DIR        needs micromamba, python3 and curl; about 2 GB
#   servers.sh llama  DIR PORT [llama-server flags]   foreground; ready when /health is 200
#   servers.sh ollama DIR PORT                        foreground; ready when /api/version is 200
#
# Both serve the model "parrot": SmolLM2-135M-Instruct behind a Qwen-style chat
# template whose examples make it repeat the last user message. A test therefore
# writes the model's output itself, and the server's own parser does the rest.
# With both tools declared, this user message yields two parallel calls:
#
#   <tool_call>
#   {"name": "get_weather", "arguments": {"city": "Paris"}}
#   </tool_call>
#   <tool_call>
#   {"name": "get_time", "arguments": {}}
#   </tool_call>
#
# Ollama also has the embedding model "minilm", which is all-MiniLM-L6-v2.
#
# The copy is not always faithful (it can skip one of two near-identical calls),
# so try a new message by hand first. Use temperature 0 and a token limit.
set -euo pipefail

usage() { sed -n '4,6s/^# *//p' "$0" >&2; exit 2; }
[ $# -ge 2 ] || usage
mkdir -p "$2"
dir=$(cd "$2" && pwd)
llama=$dir/llama/bin/llama-server
ollama=$dir/ollama/bin/ollama

ollama_env() {
  export HOME="$dir/home" OLLAMA_MODELS="$dir/models" OLLAMA_HOST="127.0.0.1:$1" OLLAMA_NO_CLOUD=1
  mkdir -p "$HOME"
}

examples() {
  local text
  for text in \
    $'<note>\n{"name": "paint", "arguments": {"colour": "green"}}\n</note>\n<note>\n{"name": "paint", "arguments": {"colour": "red"}}\n</note>' \
    $'<think>\nI need to add.\n</think>\n\nWhat is 2 + 2?' \
    $'One moment.\n<item>\n{"name": "buy", "arguments": {"fruit": "fig"}}\n</item>\n<item>\n{"name": "buy", "arguments": {"fruit": "lime"}}\n</item>'; do
    printf '<|im_start|>user\n%s<|im_end|>\n<|im_start|>assistant\n%s<|im_end|>\n' "$text" "$text"
  done
}

write_templates() {
  cat >"$dir/parrot.jinja" <<END
{% if tools %}<|im_start|>system
{% for t in tools %}{{ t | tojson }}
{% endfor %}<|im_end|>
{% endif %}$(examples)
{% for m in messages %}<|im_start|>{{ m.role }}
{% if m.reasoning_content %}<think>
{{ m.reasoning_content }}
</think>

{% endif %}{{ m.content or '' }}{% for c in m.tool_calls or [] %}{% if not loop.first %}{{ '\n' }}{% endif %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}
END
  cat >"$dir/Modelfile" <<END
FROM ./weights
PARAMETER temperature 0
PARAMETER repeat_penalty 1
PARAMETER num_predict 512
PARAMETER num_thread 2
PARAMETER stop <|im_end|>
TEMPLATE """{{ if .Tools }}<|im_start|>system
{{ range .Tools }}{{ . }}
{{ end }}<|im_end|>
{{ end }}$(examples)
{{ range .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}{{ if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
END
}

install() {
  # Two prefixes: sharing one makes Ollama's runner crash on llama.cpp's libggml.
  [ -x "$llama" ] || micromamba create -q -y -p "$dir/llama" -c conda-forge 'llama.cpp=9222=cpu*'
  [ -x "$ollama" ] || micromamba create -q -y -p "$dir/ollama" -c conda-forge 'ollama=0.24.0=cpu*'
  [ -x "$dir/hub/bin/hf" ] || { python3 -m venv "$dir/hub" && "$dir/hub/bin/pip" install -q huggingface_hub; }
  "$dir/hub/bin/hf" download --quiet --local-dir "$dir/weights" HuggingFaceTB/SmolLM2-135M-Instruct \
    config.json generation_config.json tokenizer.json tokenizer_config.json model.safetensors >/dev/null
  "$dir/hub/bin/hf" download --quiet --local-dir "$dir/minilm" sentence-transformers/all-MiniLM-L6-v2 \
    config.json tokenizer.json tokenizer_config.json model.safetensors >/dev/null
  write_templates

  # Ollama converts the weights to GGUF, and llama-server reads the same file.
  ollama_env "$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')"
  "$ollama" serve >"$dir/install.log" 2>&1 &
  trap "kill $!; wait" EXIT
  curl -sf -o /dev/null --retry 30 --retry-delay 1 --retry-connrefused "http://$OLLAMA_HOST/api/version"
  create() { "$ollama" create "$@" 2>>"$dir/install.log" || { tail -1 "$dir/install.log" >&2; exit 1; }; }
  create parrot -q q8_0 -f "$dir/Modelfile"
  # `ollama create` takes no subfolder, so the pooling settings go into the model's own config.
  echo '[{"type": "sentence_transformers.models.Pooling", "path": "."}]' >"$dir/minilm/modules.json"
  sed -i '1s/.*/{"pooling_mode_mean_tokens": true,/' "$dir/minilm/config.json"
  echo 'FROM ./minilm' >"$dir/Modelfile.minilm"
  create minilm -f "$dir/Modelfile.minilm"
  ln -f "$("$ollama" show parrot --modelfile | sed -n 's/^FROM //p')" "$dir/parrot.gguf"
}

case $1 in
install) install ;;
llama)
  [ $# -ge 3 ] || usage
  exec "$llama" --host 127.0.0.1 --port "$3" --offline --no-ui --metrics \
    -m "$dir/parrot.gguf" --alias parrot --chat-template-file "$dir/parrot.jinja" \
    --temp 0 -c 8192 -np 1 -t 2 "${@:4}"
  ;;
ollama)
  [ $# -ge 3 ] || usage
  ollama_env "$3"
  exec "$ollama" serve
  ;;
*) usage ;;
esac
