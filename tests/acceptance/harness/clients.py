"""What the clients' tests share: a config, and a network that fails on demand."""

import collections
import contextlib
import socket
import socketserver
import threading

KEY = "key-for-the-client-tests"
VIEWER_KEY = "key-that-cannot-approve"

# `charge` and `refund` leave an item in the store each time they run, so that runs can be counted.
CONFIG = (
    f"""
auth:
  keys:
    - {{name: backend, key: {KEY}, scopes: [execute, approve, admin]}}
    - {{name: viewer, key: {VIEWER_KEY}}}
  secret_context: [token]
"""
    + """
state:
  channels:
    notes: {reducer: append, default: []}
sources:
  work: {kind: files, root: data/work, per: thread}
toolkits:
  files: {kind: files, source: work}
toolsets:
  maths: [add]
tools:
  add:
    description: Add two integers.
    params: {a: integer, b: integer}
    script: return args.a + args.b
  locate: {description: Ask the browser., client: true, output_schema: {type: string}}
  confirm: {description: Ask the person., durable: true, script: "return rt.ask('Sure?')"}
  echo:
    description: Say the text back.
    params: {text: string}
    content: "{{ args.text }}"
  note:
    description: Keep a note.
    params: {text: string}
    content: Noted.
    update: {notes: ["{{ args.text }}"]}
  look:
    description: Show what the call can see.
    script: |
      const messages = (await rt.messages()).map((message) => message.content)
      return {state: rt.state, context: rt.context, thread: rt.threadId, messages}
  fail:
    description: Always fail.
    script: throw new ToolError("Out of stock.")
  record:
    description: Leave a mark for one run.
    hidden: true
    params: {account: string, what: string}
    uses: [store]
    script: await rt.store.put(["runs", args.account], String(Math.random()), args.what)
  charge:
    description: Charge an account.
    params: {account: string}
    uses: [record]
    script: |
      await rt.call("record", {account: args.account, what: "charge"})
      return "Charged."
  refund:
    description: Refund an account.
    params: {account: string, amount: integer}
    approval: true
    uses: [record]
    script: |
      await rt.call("record", {account: args.account, what: `refund ${args.amount}`})
      return `Refunded ${args.amount}.`
  sign:
    description: Use the caller's token once a person agrees.
    approval: true
    script: return `The token has ${rt.context.token.length} characters.`
  hold:
    description: Report progress, then wait until a gate is opened in the store.
    params: {gate: string}
    script: |
      rt.emit({waiting_for: args.gate})
      while (!(await rt.store.get(["gates"], args.gate))) await rt.sleep(20)
      return "Released."
"""
)


def runs(server, account):
    """What has been done to an account, a line for each time that a tool ran."""
    found = server.http.post("/v1/store/search", json={"namespace": ["runs", account]}).json()
    return sorted(item["value"] for item in found["items"])


def open_gate(server, gate):
    item = {"namespace": ["gates"], "key": gate, "value": True}
    server.http.put("/v1/store/items", json=item).raise_for_status()


class FlakyLink(socketserver.ThreadingTCPServer):
    """A relay to one server. Each fault spoils one answer, after the server has given it."""

    daemon_threads = True

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.target = ("127.0.0.1", int(server.url.rpartition(":")[2]))
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.faults = collections.deque()
        self.answers = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def lose_answers(self, count=1):
        self.faults.extend([(b"HTTP/1.1 ", lambda _: b"")] * count)

    def replace_answer(self, status, body):
        answer = (
            f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        self.faults.append((b"HTTP/1.1 ", lambda _: answer))

    def hang_up_after(self, marker):
        self.faults.append((marker, lambda chunk: chunk))

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        link = self.server
        with socket.create_connection(link.target) as upstream, contextlib.suppress(OSError):
            threading.Thread(target=self.forward, args=(upstream,), daemon=True).start()
            while chunk := upstream.recv(65536):
                link.answers += chunk.startswith(b"HTTP/1.1 ")
                if link.faults and link.faults[0][0] in chunk:
                    self.request.sendall(link.faults.popleft()[1](chunk))
                    return
                self.request.sendall(chunk)

    def forward(self, upstream):
        with contextlib.suppress(OSError):
            while chunk := self.request.recv(65536):
                upstream.sendall(chunk)
            upstream.shutdown(socket.SHUT_WR)
