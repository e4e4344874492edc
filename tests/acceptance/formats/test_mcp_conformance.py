"""The official MCP conformance suite, against tools that answer as its scenarios ask."""

import json
import subprocess

import pytest

from harness.formats import PNG

CONFIG = """
tools:
  test_simple_text:
    description: Answer with text.
    content: A plain answer.
  test_image_content:
    description: Answer with an image.
    script: |
      return rt.result({blocks: [{type: "image", base64: "<png>", mime_type: "image/png"}]})
  test_error_handling:
    description: Fail.
    script: throw new ToolError("It failed, as asked.")
  test_tool_with_progress:
    description: Report progress three times.
    script: |
      for (const progress of [0, 50, 100]) {
        rt.emit({progress, total: 100})
        await rt.sleep(50)
      }
      return "Finished."
  test_logging_tool:
    description: Write to the log, which a client that did not ask must not be sent.
    script: console.log("A line"); return "Logged."
  test_custom_headers:
    description: Take an argument that is mirrored in a header.
    params:
      region: {type: string, x-mcp-header: Region}
    content: "{{ args.region }}"
  test_input_required_result_elicitation:
    description: Ask for a name.
    durable: true
    script: |
      const schema = {type: "object", properties: {name: {type: "string"}}, required: ["name"]}
      return `Hello, ${(await rt.ask({key: "user_name", message: "What is your name?", schema})).name}!`
  test_input_required_result_request_state: &confirm
    description: Ask for a confirmation.
    durable: true
    script: |
      await rt.ask({message: "Please confirm", schema: {type: "object", properties: {ok: {type: "boolean"}}}})
      return "state-ok"
  test_input_required_result_tampered_state: *confirm
  test_input_required_result_multi_round:
    description: Ask two things in turn.
    durable: true
    script: |
      const ask = field => rt.ask({message: `Your ${field}?`, schema: {type: "object", required: [field]}})
      return [await ask("name"), await ask("color")]
  json_schema_2020_12_tool:
    description: Take a contact, with a schema that uses much of 2020-12.
    input_schema:
      $schema: https://json-schema.org/draft/2020-12/schema
      type: object
      $defs:
        address: {$anchor: addressDef, type: object, properties: {city: {type: string}}}
      properties:
        name: {type: string}
        address: {$ref: "#/$defs/address"}
        contactMethod: {enum: [phone, email]}
        phone: {type: string}
        email: {type: string}
      allOf: [{anyOf: [{required: [phone]}, {required: [email]}]}]
      if: {properties: {contactMethod: {const: phone}}, required: [contactMethod]}
      then: {required: [phone]}
      else: {required: [email]}
      additionalProperties: false
    content: Saved.
""".replace("<png>", PNG)

IN_BOTH = [
    "tools-list",
    "tools-call-simple-text",
    "tools-call-image",
    "tools-call-error",
    "tools-call-with-progress",
    "json-schema-2020-12",
    "dns-rebinding-protection",
]
# The suite's other input-required scenarios need sampling, roots or prompts.
ELICITATION = [
    f"input-required-result-{name}"
    for name in [
        "basic-elicitation",
        "request-state",
        "multi-round",
        "missing-input-response",
        "result-type",
        "unsupported-methods",
        "tampered-state",
        "ignore-extra-params",
        "validate-input",
    ]
]
SCENARIOS = {
    "2025-11-25": [*IN_BOTH, "server-initialize", "ping"],
    "2026-07-28": [*IN_BOTH, "http-header-validation", "http-custom-header-server-validation", *ELICITATION],
}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG)


@pytest.fixture
def checks(server, node, tmp_path):
    """Runs a scenario, and gives the checks that it made."""

    def run(revision, scenario):
        suite = node.folder / "node_modules/.bin/conformance"
        options = ["--url", f"{server.url}/mcp", "--scenario", scenario, "--spec-version", revision]
        command = [node.program, suite, "server", *options, "--output-dir", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        reports = list(tmp_path.glob("**/checks.json"))
        assert len(reports) == 1, done.stdout + done.stderr
        return json.loads(reports[0].read_text())

    return run


def faults(checks):
    return {c["id"]: c.get("errorMessage") for c in checks if c["status"] in ("FAILURE", "WARNING")}


@pytest.mark.parametrize(("revision", "scenario"), [(r, s) for r in SCENARIOS for s in SCENARIOS[r]])
def test_the_scenario_passes_with_no_warning(checks, revision, scenario):
    made = checks(revision, scenario)
    assert faults(made) == {}
    assert any(check["status"] == "SUCCESS" for check in made)


# Checks that need elicitation, sampling, prompts or resources, which Toolyard does not offer.
NOT_APPLICABLE = {
    "server-stateless": {
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
        "sep-2575-http-server-no-independent-requests-on-stream",
    },
    "caching": {
        "sep-2549-prompts-list-caching-hints",
        "sep-2549-resources-list-caching-hints",
        "sep-2549-resources-templates-list-caching-hints",
    },
}


@pytest.mark.parametrize("scenario", NOT_APPLICABLE)
def test_a_scenario_that_goes_beyond_tools_passes_every_check_that_applies(checks, scenario):
    made = checks("2026-07-28", scenario)
    assert faults(made).keys() <= NOT_APPLICABLE[scenario], faults(made)
    assert any(check["status"] == "SUCCESS" for check in made)
