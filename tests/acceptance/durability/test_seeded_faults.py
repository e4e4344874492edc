"""Agents work through two replicas while servers and Postgres fail; effects are counted where they land.

CRASH_FAULTS is the number of faults and CRASH_SEED picks them. CRASH_UNPROTECTED=1 declares the writing tool
`effect: read`, which must make the test fail.
"""

import contextlib
import itertools
import os
import random
import signal
import threading
import time
from collections import Counter
from dataclasses import dataclass

import httpx

from harness import Postgres, call, wait_for
from harness.durability import Proxy, Upstream, ai, codes, http_tool, keyed, pages, transcript
from harness.durability.waiting import durable, read, waiting_config

FAULTS = int(os.environ.get("CRASH_FAULTS", "6"))
SEED = int(os.environ.get("CRASH_SEED", "1"))
UNPROTECTED = os.environ.get("CRASH_UNPROTECTED") == "1"
LEASE_SECONDS = 1
AGENTS = 6
THREADS = [f"thread-{number}" for number in range(4)]

TOOLS = {
    "charge": http_tool("POST", effect="read" if UNPROTECTED else "write"),
    "order": {
        "description": "Charge from inside a script.",
        "params": {"name": "string"},
        "uses": ["charge"],
        "script": "return rt.call('charge', args)",
    },
    "saga": durable(
        """const charge = part => rt.call('charge', {name: args.name + part})
        await charge(''); await rt.ask('Go on?'); await charge('-second')""",
        "charge",
    ),
    "export": http_tool("POST", background={"after": "40ms"}, update={"exports": 1}),
}


@dataclass
class Batch:
    thread: str
    body: dict
    headers: dict
    answer: httpx.Response | None = None

    def post(self, http, server):
        return http.post(
            f"{server.url}/v1/threads/{self.thread}/execute", json=self.body, headers=self.headers
        )


def new_batch(chance, name, turn):
    calls = [
        call("charge", name=f"write-{name}"),
        call("order", name=f"write-nested-{name}"),
        # Every agent asks for the same refund on the same turn.
        call("refund", name=f"once-{turn}"),
        call("put", name=f"put-{name}"),
        call("look", name=f"look-{name}"),
        call("count"),
        call("saga", name=f"write-saga-{name}"),
        call("export", name=f"write-job-{name}"),
        call("task", agent="helper", description=name),
    ]
    message = ai(*chance.sample(calls, chance.randint(1, 6)), id=name)
    return Batch(chance.choice(THREADS), {"message": message}, keyed(name))


def agent(number, servers, stopping):
    """Sends batches until told to stop. Most are retried until answered, and the rest abandoned."""
    chance, batches = random.Random(f"{SEED}/{number}"), []
    with httpx.Client(timeout=3 * LEASE_SECONDS, trust_env=False) as http:
        for turn in itertools.takewhile(lambda _: not stopping.is_set(), itertools.count()):
            batch, persists = new_batch(chance, f"{number}-{turn}", turn), chance.random() < 0.8
            batches.append(batch)
            deadline = time.monotonic() + 120
            while not (answer := attempt(http, batch, servers)) and persists:
                assert time.monotonic() < deadline, f"never answered: {batch}"
                time.sleep(0.05)
            batch.answer = answer
    return batches


def attempt(http, batch, servers):
    alive = [server for server in servers if server.process.poll() is None]
    try:
        response = batch.post(http, random.choice(alive)) if alive else None
    except httpx.TransportError:
        return None
    assert response is None or response.status_code in (200, 202, 409, 503), response.text
    return response if response is not None and response.status_code == 200 else None


def attend(servers, stopping):
    """Answers the sagas' questions and runs the subagents, each of which writes once."""
    with httpx.Client(timeout=3 * LEASE_SECONDS, trust_env=False) as http:
        while not stopping.wait(0.02):
            url = random.choice(servers).url
            with contextlib.suppress(httpx.HTTPError):
                for batch in (
                    http.get(f"{url}/v1/batches?status=waiting").raise_for_status().json()["batches"]
                ):
                    for pending in batch["pending"]:
                        end_wait(http, url, batch, pending)


def end_wait(http, url, batch, pending):
    if not (child := pending.get("thread")):
        answers = [{"id": pending["id"], "result": True}]
        http.post(f"{url}/v1/batches/{batch['id']}/answers", json={"answers": answers}).raise_for_status()
        return
    name = f"write-child-{pending['args']['description']}"
    writes = ai({"id": name, "name": "charge", "args": {"name": name}})
    for turn, message in enumerate([writes, ai(content=name)]):
        headers = keyed(f"{child}/{turn}")
        http.post(f"{url}/v1/threads/{child}/execute", json=message, headers=headers).raise_for_status()


class Faults:
    KINDS = ("kill", "pause", "restart_postgres", "lose_replies", "kill_both", "lose_commits")

    def __init__(self, servers, cluster, proxy, upstream):
        self.servers, self.cluster, self.proxy, self.upstream = servers, cluster, proxy, upstream
        self.chance = random.Random(SEED)

    def inflict(self, number):
        """Each kind once, in a seeded order, and then again."""
        rounds = (self.chance.sample(self.KINDS, len(self.KINDS)) for _ in itertools.count())
        kinds = list(itertools.islice(itertools.chain.from_iterable(rounds), number))
        for kind in kinds:
            self.wait_for_traffic()
            getattr(self, kind)()
        return Counter(kinds)

    def wait_for_traffic(self):
        """A fault in an idle system would show nothing."""
        wanted = len(self.upstream.counts()) + self.chance.randint(10, 40)
        wait_for(lambda: len(self.upstream.counts()) >= wanted, 120)

    def kill(self):
        victim = self.chance.choice(self.servers)
        victim.kill()
        victim.start()

    def kill_both(self):
        for server in self.servers:
            server.kill()
        for server in self.servers:
            server.start()

    def pause(self):
        victim = self.chance.choice(self.servers)
        victim.process.send_signal(signal.SIGSTOP)
        time.sleep(self.chance.uniform(0.5, 3) * LEASE_SECONDS)
        victim.process.send_signal(signal.SIGCONT)

    def restart_postgres(self):
        self.cluster.stop(self.chance.choice(["fast", "immediate"]))
        time.sleep(self.chance.uniform(0, 1.5) * LEASE_SECONDS)
        self.cluster.start()

    def lose_replies(self, lands=True):
        wanted, then_cut = self.proxy.lost + 5, self.chance.random() < 0.5
        for is_last in [False] * 4 + [True]:
            self.proxy.lose_commit(lands=lands, then_cut=then_cut and is_last)
        wait_for(lambda: self.proxy.lost >= wanted)
        # Long enough that a server cannot find out what became of its commit.
        time.sleep(1.5 if then_cut else 0)
        self.proxy.mend()

    def lose_commits(self):
        self.lose_replies(lands=False)


def all_have_ended(server):
    statuses = {batch["status"] for page in pages(server, "/v1/batches", "batches") for batch in page}
    return statuses.isdisjoint({"running", "waiting"})


def writes_of(one):
    name = one["args"].get("name") or f"write-child-{one['args'].get('description')}"
    return name, f"{name}-second"


def check_transcript(server, thread, effects):
    """Checks a thread against the upstream, and gives each message's results by its id."""
    messages, results, counted = iter(transcript(server, thread)), {}, 0
    for message in messages:
        assert message["id"] not in results, "a batch was committed twice"
        results[message["id"]] = replies = list(itertools.islice(messages, len(message["tool_calls"])))
        asked = [one["id"] for one in message["tool_calls"]]
        assert [reply.get("tool_call_id") for reply in replies] == asked, "a call has no result"
        for one, reply in zip(message["tool_calls"], replies, strict=True):
            counted += one["name"] == "count" and reply["status"] == "success"
            if one["name"] not in ("count", "task", "export") and reply["status"] == "success":
                assert one["args"]["name"] in effects, "a result claims an effect that never happened"
    assert server.http.get(f"/v1/threads/{thread}").json()["state"]["count"] == counted
    return results


def check_ledger(server, thread, batches, effects):
    """Every write that landed is owned up to. Gives the outcomes of all calls."""
    asked = {one["id"]: one for batch in batches for one in batch.body["message"]["tool_calls"]}
    outcomes, exports = Counter(), 0
    for batch in (batch for batch in batches if batch.thread == thread):
        answer = batch.post(server.http, server).json()
        for entry, code in zip(answer["calls"], codes(answer), strict=True):
            name = asked[entry["tool_call_id"]]["args"].get("name", "")
            if "job" in entry:
                outcomes["jobs"] += 1
                (code,) = codes(read(server, entry["job"]))
            outcomes[code] += 1
            outcomes[entry["name"]] += entry["name"] in ("saga", "task") and code == "success"
            exports += entry["name"] == "export" and code == "success"
            if code == "success" and entry["name"] in ("saga", "export"):
                assert name + "-second" * (entry["name"] == "saga") in effects, f"{name} never wrote"
            if name.startswith("write-") and name in effects:
                assert code in ("success", "outcome_unknown"), f"{name} landed, yet its result is {code}"
    wait_for(lambda: server.http.get(f"/v1/threads/{thread}").json()["state"]["exports"] == exports)
    return outcomes


def test_faults_cause_no_duplicate_write_no_lost_batch_and_no_unanswered_call(serve, background):
    with contextlib.ExitStack() as running:
        cluster = running.enter_context(contextlib.closing(Postgres("fsync=off")))
        proxy = running.enter_context(contextlib.closing(Proxy(cluster.new_database())))
        upstream = running.enter_context(contextlib.closing(Upstream(lambda: random.uniform(0.01, 0.08))))
        settings = waiting_config(upstream, TOOLS, storage={"lease": f"{LEASE_SECONDS}s"})
        settings["state"]["channels"]["exports"] = {"reducer": "sum", "default": 0}
        servers = [serve(settings, database=proxy.url) for _ in range(2)]
        stopping, all_ended = threading.Event(), threading.Event()
        running.callback(all_ended.set)
        attendants = [background.submit(attend, servers, all_ended) for _ in range(2)]
        agents = [background.submit(agent, number, servers, stopping) for number in range(AGENTS)]
        try:
            faults = Faults(servers, cluster, proxy, upstream).inflict(FAULTS)
        finally:
            stopping.set()
        batches = [batch for finished in agents for batch in finished.result()]

        server = servers[0]
        wait_for(lambda: server.http.get("/v1/batches").is_success and all_have_ended(server), 60)
        all_ended.set()
        assert [attendant.result() for attendant in attendants] == [None, None]
        effects = upstream.counts()
        writes = {name: times for name, times in effects.items() if name.startswith(("write-", "once-"))}
        repeated = {name: times for name, times in writes.items() if times > 1}
        assert not repeated, f"{len(repeated)} of {len(writes)} writes were repeated"
        assert all(len(set(upstream.keys(name))) == 1 for name in effects if name.startswith("put-"))

        stored = {thread: check_transcript(server, thread, effects) for thread in THREADS}
        committed = [batch for batch in batches if batch.body["message"]["id"] in stored[batch.thread]]
        acknowledged = [batch for batch in batches if batch.answer]
        for batch in acknowledged:
            results = stored[batch.thread].get(batch.body["message"]["id"], [])
            told = batch.answer.json()["messages"]
            assert [one["content"] for one in results] == [one["content"] for one in told], "a batch was lost"
            assert batch.post(server.http, server).content == batch.answer.content
        owned = {
            name
            for batch in committed
            for one in batch.body["message"]["tool_calls"]
            for name in writes_of(one)
        }

        assert set(writes) <= owned, "a write landed that no thread knows of"
        outcomes = sum((check_ledger(server, thread, committed, effects) for thread in THREADS), Counter())

        print(f"seed {SEED}: {dict(faults)}, {proxy.lost} commits or replies lost")
        print(f"{len(batches)} batches sent, {len(acknowledged)} acknowledged, {len(committed)} committed")
        print(f"{len(writes)} writes, none repeated; results: {dict(outcomes)}")
        assert acknowledged and writes and all(outcomes[kind] for kind in ("saga", "jobs", "task"))
