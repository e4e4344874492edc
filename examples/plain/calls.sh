#!/bin/sh
# Toolyard from curl alone, against the starter config.
set -eu
url=${TOOLYARD_URL:-http://127.0.0.1:8080}

post() {
    curl --silent --show-error --fail-with-body "$url$1" --header 'Content-Type: application/json' --data "$2"
    echo
}

# One tool. The body is its arguments.
post /v1/tools/add '{"a": 2, "b": 3}'

# A model's calls. The second is wrong, and its result tells the model why.
post /v1/execute '{"tool_calls": [
  {"id": "c1", "name": "get_order", "args": {"id": 1}},
  {"id": "c2", "name": "set_priority", "args": {"priority": "high"}}]}'

# On a thread, which keeps the messages and the state.
post /v1/threads/from-curl/execute '{"tool_calls": [
  {"id": "c3", "name": "set_priority", "args": {"priority": "urgent"}}]}'
