"""Slow and idle connections do not stay for ever."""

import pytest


@pytest.mark.parametrize("sent", ["nothing", "half a head"])
def test_a_connection_without_a_whole_request_head_is_closed(stalled, sent):
    assert stalled[sent].recv(4096) == b""


def test_a_body_that_stops_arriving_gets_408(stalled):
    answer = stalled["half a body"].makefile("rb").read()
    assert answer.startswith(b"HTTP/1.1 408") and b"request_timeout" in answer
