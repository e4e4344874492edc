"""A replica that cannot store a batch says so, and says when it can again without being sent one."""

import resource
import signal
import time

from harness import call, wait_for


def store_a_batch(site):
    return site.server.post_calls(call("add", a=1, b=2), thread="t")


def wait_for_readiness(site, status):
    wait_for(lambda: site.neighbour.ask("GET", "/readyz")[0] == status, 20)


def check_unready(site):
    response = store_a_batch(site)
    assert (response.status_code, response.json().get("code")) == (503, "storage_unavailable")
    wait_for_readiness(site, 503)
    # Storage can still be read, which must not pass for a recovery.
    for _ in range(10):
        time.sleep(0.2)
        assert site.neighbour.ask("GET", "/readyz")[0] == 503


def check_ready(site):
    wait_for_readiness(site, 200)
    assert store_a_batch(site).status_code == 200


def test_readyz_is_503_while_sqlites_disk_is_full(watched):
    # Ignored, the signal leaves a failed write, as on a full disk.
    with watched(preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN)) as site:
        check_ready(site)
        pid = site.server.process.pid
        soft, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        # Less than a page, since after a checkpoint SQLite writes its log again from the start.
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1024, hard))
        check_unready(site)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft, hard))
        check_ready(site)


def test_readyz_is_503_while_postgres_takes_no_writes(watched, postgres):
    database = postgres.new_database()
    name = database.rpartition("/")[2]

    def set_read_only(value):
        postgres.sql(postgres.url(), f"alter database {name} set default_transaction_read_only = {value}")
        sessions = "select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = %s"
        postgres.sql(postgres.url(), sessions, [name])

    with watched(database=database) as site:
        check_ready(site)
        set_read_only("on")
        check_unready(site)
        set_read_only("off")
        check_ready(site)
