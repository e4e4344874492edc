"""Single calls, with the outcome that a test expects checked on the way."""

import json
from urllib.parse import quote

from harness import call


class Caller:
    def __init__(self, server, thread=None, **fields):
        self.server, self.thread, self._fields = server, thread, fields

    def run(self, name, /, **args):
        thread = self.thread and quote(self.thread, safe="")
        return self.server.run(call(name, **args), thread=thread, **self._fields)

    def text(self, name, /, **args):
        entry = self.run(name, **args)
        assert entry["status"] == "success", entry
        return entry["content"]

    def json(self, name, /, **args):
        return json.loads(self.text(name, **args))

    def error(self, code, name, /, **args):
        """What the model reads of a call that must fail with this code."""
        entry = self.run(name, **args)
        assert entry.get("error", {}).get("code") == code, entry
        return entry["content"]

    def rows(self, query):
        return self.json("sql_query", query=query)["rows"]

    def shell(self, command, tool="execute"):
        """A command's output and exit code."""
        output, _, code = self.text(tool, command=command).rpartition("[exit code ")
        return output.strip(), int(code.rstrip("]"))

    def file_url(self, source, path):
        return f"/v1/threads/{quote(self.thread, safe='')}/files/{source}/{quote(path)}"
