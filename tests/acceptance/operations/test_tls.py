"""Outbound TLS, with a certificate authority of the operator's own."""

import shutil
import ssl
import subprocess
from contextlib import closing

import pytest

from harness import Postgres, call, cli, wait_for
from harness.operations import Mock


@pytest.fixture
def certificates(tmp_path):
    """The folder of ca.pem, and of server.pem and server.key for 127.0.0.1."""

    def make(name, options=""):
        key = f"-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {name}.key"
        command = f"openssl req -x509 {key} -subj /CN={name} -out {name}.pem {options}"
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)

    make("ca")
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    make("server", f"-CA ca.pem -CAkey ca.key {extensions}")
    return tmp_path


def test_an_upstream_is_trusted_only_once_ssl_cert_file_names_its_authority(serve, certificates):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    with Mock(lambda _: (200, "hello"), tls) as upstream:
        config = {
            "sources": {"api": {"kind": "http", "base_url": upstream.url}},
            "tools": {"get": {"description": "Get.", "http": {"source": "api", "path": "/"}}},
        }
        assert serve(config).run(call("get"))["status"] == "error"
        assert upstream.requests == []
        trusting = serve(env={"SSL_CERT_FILE": str(certificates / "ca.pem")})
        assert trusting.run(call("get"))["content"] == "hello"


def test_storage_with_verify_full_needs_sslrootcert_and_is_then_encrypted(serve, certificates):
    with closing(Postgres("fsync=off")) as postgres:
        for source, name in (("server.pem", "server.crt"), ("server.key", "server.key")):
            copy = shutil.copy(certificates / source, postgres.folder / "data" / name)
            shutil.chown(copy, postgres.folder.stat().st_uid)
        postgres.sql(postgres.url(), "alter system set ssl = on")
        postgres.sql(postgres.url(), "select pg_reload_conf()")
        wait_for(lambda: postgres.sql(postgres.url(), "show ssl") == [("on",)])

        url = f"{postgres.new_database()}?sslmode=verify-full"
        refused = cli("migrate", "--database-url", url, cwd=certificates)
        assert refused.returncode == 1 and "certificate" in refused.stderr

        server = serve({"tools": {}}, database=f"{url}&sslrootcert={certificates / 'ca.pem'}")
        assert server.http.get("/readyz").status_code == 200
        sessions = (
            "select distinct ssl from pg_stat_ssl join pg_stat_activity using (pid) where datname ~ 'test'"
        )
        assert postgres.sql(postgres.url(), sessions) == [(True,)]
