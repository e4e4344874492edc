"""What the console's browser tests do to a page, and to the server behind it."""

WORKER, APPROVER, OPERATOR = (f"{name}-key-0123456789abcdef" for name in ("worker", "approver", "operator"))
KEYS = [
    {"name": "worker", "key": WORKER},
    {"name": "approver", "key": APPROVER, "scopes": ["approve"]},
    {"name": "operator", "key": OPERATOR, "scopes": ["execute", "approve"]},
]


def as_user(user):
    return {"Toolyard-User": user.encode()}


def ask(server, *calls, **options):
    """The id of a batch that must wait."""
    response = server.post_calls(*calls, **options)
    assert response.status_code == 202, response.text
    return response.json()["id"]


def decide(server, batch, *decisions):
    """Decides a batch's calls in their order, as the key `approver`."""
    body = {"decisions": [{"index": index} | decision for index, decision in enumerate(decisions)]}
    headers = {"Authorization": f"Bearer {APPROVER}"}
    server.http.post(f"/v1/batches/{batch}/decisions", json=body, headers=headers).raise_for_status()


def read_batch(server, batch, **options):
    return server.http.get(f"/v1/batches/{batch}", **options).json()


def contents(server, batch, **options):
    return [message["content"] for message in read_batch(server, batch, **options)["messages"]]


def say(server, thread, *messages):
    server.http.post(f"/v1/threads/{thread}/messages", json={"messages": list(messages)}).raise_for_status()


def card(page, batch):
    return page.get_by_role("article", name=f"Batch {batch}")


def region(page, name):
    return page.get_by_role("region", name=name)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def use_key(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def stop_polling(page):
    """Keeps the page from hearing what happens elsewhere, as it does not between two of its polls."""
    page.evaluate("Object.defineProperty(document, 'hidden', {value: true})")
    page.wait_for_load_state("networkidle")
