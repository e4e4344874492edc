"""Small API documents, and a service that keeps each request that it gets."""

import contextlib
import json
from urllib.parse import parse_qsl

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.responses import JSONResponse

from . import call, cli
from .formats_shop import serving

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
BINARY = {"type": "string", "format": "binary"}
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
FOLDER = {"kind": "files", "root": "work", "per": "thread"}
# Every byte, and what looks like the end of a part.
BYTES = bytes(range(256)) + b"\r\n--\r\n"


class Seen:
    """One request. In `parts`, a file is its name, its type and its bytes."""

    def __init__(self, request, body, parts):
        self.method, self.headers, self.body, self.parts = request.method, request.headers, body, parts
        self.path = request.scope["raw_path"].decode()
        self.query = request.query_params.multi_items()
        self.media_type = request.headers.get("content-type")

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def form(self):
        assert self.media_type == FORM
        return parse_qsl(self.body.decode(), keep_blank_values=True)


class Service:
    """Answers a path with its entry in `answers`, and any other with an empty object."""

    def __init__(self):
        self.url, self.requests, self.answers = None, [], {}

    async def __call__(self, scope, receive, send):
        request, parts = Request(scope, receive), []
        body = await request.body()
        if request.headers.get("content-type", "").startswith(MULTIPART):
            async with request.form() as form:
                for name, part in form.multi_items():
                    is_file = isinstance(part, UploadFile)
                    value = (part.filename, part.content_type, await part.read()) if is_file else part
                    parts.append((name, value))
        self.requests.append(Seen(request, body, parts))
        await self.answers.get(scope["path"], JSONResponse({}))(scope, receive, send)

    def receives(self, server, one_call, **options):
        """The one request that a successful call makes."""
        before = len(self.requests)
        entry = server.run(one_call, **options)
        assert entry["status"] == "success", entry
        (request,) = self.requests[before:]
        return request

    def is_spared(self, server, one_call, **options):
        """The entry of a call that fails with nothing sent."""
        before = len(self.requests)
        entry = server.run(one_call, **options)
        assert (entry["status"], len(self.requests)) == ("error", before), entry
        return entry

    def sent(self, server, name, /, **args):
        return self.receives(server, call(name, **args))

    def refused(self, server, name, /, **args):
        """What the model is told of arguments that do not fit."""
        entry = self.is_spared(server, call(name, **args))
        assert entry["error"]["code"] == "invalid_arguments", entry
        return entry["content"]


@contextlib.contextmanager
def recording():
    service = Service()
    with serving(service) as service.url:
        yield service


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def fields(*required, **properties):
    schema = {"type": "object", "properties": properties}
    return schema | ({"required": list(required)} if required else {})


def parameter(name, schema=TEXT, place="query", **more):
    return {"name": name, "in": place, "schema": schema, **more}


def taking(schema, *media_types, **media):
    """An operation with a required body."""
    content = {media_type: {"schema": schema, **media} for media_type in media_types or [JSON]}
    return {"requestBody": {"required": True, "content": content}}


def paths(method="post", /, **operations):
    """Each operation at the path of its name."""
    return {f"/{name}": {method: {"operationId": name, **own}} for name, own in operations.items()}


def document(paths, version="3.0.3", **schemas):
    info = {"title": "An API", "version": "1"}
    return {"openapi": version, "info": info, "paths": paths, "components": {"schemas": schemas}}


def importing(service, spec="api.json", *, work=FOLDER, **options):
    return {
        "sources": {"api": {"kind": "http", "base_url": service.url}, "work": work},
        "toolkits": {"imported": {"kind": "openapi", "source": "api", "spec": spec, **options}},
    }


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, encoding="utf-8")


def check(folder, config=None):
    """The exit code of `toolyard check`, and all that it says."""
    if config:
        write(folder, {"toolyard.yaml": config})
    checked = cli("check", cwd=folder)
    return checked.returncode, checked.stdout + checked.stderr


def tools(server):
    return {tool["name"]: tool for tool in server.http.get("/v1/tools").json()["tools"]}


def arguments(server, name):
    return tools(server)[name]["input_schema"]["properties"]


def put_file(server, thread, path, content):
    server.http.put(f"/v1/threads/{thread}/files/work/{path}", content=content).raise_for_status()


def get_file(server, thread, path):
    return server.http.get(f"/v1/threads/{thread}/files/work/{path}")
