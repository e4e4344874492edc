"""npm's `oidc-provider` on loopback, and a user who answers it over plain HTTP."""

import contextlib
import re
import subprocess
from urllib.parse import parse_qsl, urlsplit

import httpx

from .. import npm
from ..server import ROOT, wait_for

FOLDER = ROOT / "tests/acceptance/logins/node"
# It has characters that Basic authentication must encode.
SECRET = "the client's secret: 100% +"


def query(url):
    return dict(parse_qsl(urlsplit(url).query))


def consent(link, account, answer="allow"):
    """Follows a link to the issuer's form and fills it in. Gives the callback's URL, unvisited."""
    with httpx.Client(trust_env=False, timeout=60) as browser:
        form = browser.get(link, follow_redirects=True)
        assert "<form" in form.text, (form.url, form.text)
        resume = browser.post(form.url, data={"account": account, "answer": answer})
        return browser.get(resume.headers["location"]).headers["location"]


class Provider:
    def __init__(self, folder):
        log = folder / "issuer.log"
        with log.open("w") as output:
            command = [npm.node_22(), npm.installed(FOLDER) / "issuer.js"]
            self._process = subprocess.Popen(command, stdout=output, stderr=output)

        def address():
            assert self._process.poll() is None, log.read_text()
            return re.search(r"listening on (\S+)\n", log.read_text())

        self.url = wait_for(address, 60)[1]
        self._http = httpx.Client(base_url=self.url, trust_env=False, timeout=60)

    def _control(self, name, **body):
        return self._http.post(f"/control/{name}", json=body).raise_for_status().json()["result"]

    def reset(self):
        self._control("reset")

    def set(self, **changes):
        """See `USUAL` in issuer.js."""
        self._control("set", **changes)

    @contextlib.contextmanager
    def _with(self, **change):
        self.set(**change)
        try:
            yield
        finally:
            self.set(**dict.fromkeys(change))

    def failing(self, status=503, **body):
        return self._with(failure=[status, body])

    def holding(self):
        """Inside the block tokens are issued, but the answers are held back."""
        return self._with(isHolding=True)

    def announcing(self, seconds):
        """Tokens issued inside the block are said to last this long. The issuer honours them for longer."""
        return self._with(announcedLifetime=seconds)

    def register(self, *servers, **changes):
        client = {
            "client_id": "toolyard",
            "client_secret": SECRET,
            "redirect_uris": [f"{server.url}/oauth/callback" for server in servers],
            "grant_types": ["authorization_code", "refresh_token", "client_credentials"],
        } | changes
        self._control("client", **{name: value for name, value in client.items() if value is not None})

    def requests(self, path="/token"):
        return [request for request in self._control("requests") if request["path"] == path]

    def grants(self, kind):
        return [request for request in self.requests() if request.get("form", {}).get("grant_type") == kind]

    def refreshes(self):
        """The status of each."""
        return [request["status"] for request in self.grants("refresh_token")]

    def issued(self, kind):
        """Each `access_token` or `refresh_token`, oldest first."""
        return [token for request in self.requests() if (token := request.get("answer", {}).get(kind))]

    def describe(self, token):
        """The `owner` and `audience` of a token, or `None` if it is no good."""
        return self._control("describe", token=token)

    def forget(self, *kinds):
        """Makes all tokens of these kinds worthless."""
        for kind in kinds:
            for token in self.issued(kind):
                self._control("forget", token=token)

    def close(self):
        self._http.close()
        self._process.kill()
        self._process.wait()
