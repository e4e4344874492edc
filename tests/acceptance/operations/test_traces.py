"""OTLP traces, read by a collector on loopback. Stopping the server sends what it has."""

from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from harness import call, free_port
from harness.operations import ADD, attributes

TRACE, PARENT = "1234567890abcdef" * 2, "fedcba0987654321"
TOOLS = {
    "add": ADD | {"metadata": {"team": "billing"}},
    "chain": {"description": "Nest.", "uses": ["add"], "script": "return rt.call('add', {a: 1, b: 2})"},
    "fail": {"description": "Fail.", "script": "throw new ToolError('no')"},
}


def traced(serve, collector, *calls, traceparent):
    server = serve({"telemetry": {"otlp_endpoint": collector.url}, "tools": TOOLS})
    server.execute(*calls, thread="t", headers={"traceparent": traceparent, "tracestate": "vendor=1"})
    assert server.stop() == 0
    return {span.name: span for span in collector.spans()}


def test_spans_continue_the_callers_trace_and_nest_as_the_calls_did(serve, collector):
    spans = traced(serve, collector, call("chain"), traceparent=f"00-{TRACE}-{PARENT}-01")
    request = spans.pop("POST /v1/threads/{id}/execute")
    assert (request.trace_id.hex(), request.parent_span_id.hex()) == (TRACE, PARENT)
    assert (request.kind, request.trace_state) == (Span.SPAN_KIND_SERVER, "vendor=1")
    assert attributes(request)["http.response.status_code"] == 200

    assert {span.trace_id.hex() for span in spans.values()} == {TRACE}
    assert spans["execute_tool chain"].parent_span_id == request.span_id
    assert spans["execute_tool add"].parent_span_id == spans["execute_tool chain"].span_id
    assert attributes(collector.exports()[0].resource)["service.name"] == "toolyard"


def test_tool_spans_follow_the_genai_conventions(serve, collector):
    added = call("add", a=1, b=2)
    spans = traced(serve, collector, added, call("fail"), traceparent=f"00-{TRACE}-{PARENT}-01")
    good, bad = spans["execute_tool add"], spans["execute_tool fail"]
    assert (good.kind, good.status.code) == (Span.SPAN_KIND_INTERNAL, Status.STATUS_CODE_UNSET)
    assert attributes(good) == {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "add",
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": added["id"],
        "gen_ai.tool.description": "Add.",
        "toolyard.metadata.team": "billing",
    }
    assert (bad.status.code, attributes(bad)["error.type"]) == (Status.STATUS_CODE_ERROR, "tool_error")


def test_a_trace_that_the_caller_did_not_sample_is_not_sent(serve, collector):
    assert traced(serve, collector, call("chain"), traceparent=f"00-{TRACE}-{PARENT}-00") == {}


def test_a_malformed_traceparent_starts_a_new_trace(serve, collector):
    spans = traced(serve, collector, call("chain"), traceparent="00-nonsense")
    assert spans["POST /v1/threads/{id}/execute"].parent_span_id == b""
    assert len(spans) == 3 and len({span.trace_id for span in spans.values()}) == 1


def test_the_standard_variables_set_the_collector_its_headers_and_the_service_name(serve, collector):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=tools",
        "OTEL_SERVICE_NAME": "yard-eu",
    }
    server = serve({"tools": TOOLS}, env=env)
    server.execute(call("add", a=1, b=2))
    server.stop()
    assert collector.requests[0].headers["x-team"] == "tools"
    assert attributes(collector.exports()[0].resource)["service.name"] == "yard-eu"


def test_a_collector_that_is_down_fails_no_call_and_no_shutdown(serve):
    server = serve({"telemetry": {"otlp_endpoint": f"http://127.0.0.1:{free_port()}"}, "tools": TOOLS})
    assert server.run(call("add", a=1, b=2))["content"] == "3"
    assert server.stop() == 0
