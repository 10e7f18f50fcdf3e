"""Real PostgreSQL and pgvector, run as pods."""

import itertools
import threading
from contextlib import contextmanager

import pytest

from tests.support.cluster import condition, eventually
from tests.support.rag import ask, example, index_status, sql, until_index, until_reading

NEAREST = "select passage from passages order by embedding <=> embed(%s) limit 2"
REPLICA = "docs-replica-west"


@contextmanager
def writing_and_reading(ns):
    """Yields whether each query through west's read address was answered by a replica."""
    answers, over = [], threading.Event()

    def work():
        for number in itertools.takewhile(lambda _: not over.wait(0.2), range(1000)):
            try:
                sql(ns, "docs-db", "insert into passages values (%s)", f"Note {number}.")
                answers.extend(sql(ns, "docs-read-west", "select pg_is_in_recovery()"))
            except Exception as error:
                answers.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield answers
    finally:
        over.set()
        thread.join()


def restarts(ns):
    return {
        (pod["metadata"]["uid"], container["restartCount"])
        for pod in ns.pods()
        for container in pod["status"]["containerStatuses"]
    }


@pytest.mark.slow
def test_a_replica_follows_inference_and_reads_follow_its_lag(ns):
    rag, index, rest = example(ns)
    east, west = rag["spec"]["regions"]
    rag["spec"]["regions"], index["spec"]["maxLag"] = [east], "2s"
    # On a busy host real searches miss 50 ms, and east would be cut when west should leave.
    rag["spec"]["sla"] |= {
        "objectives": [{"metric": "TimeToFirstToken", "target": "5s"}],
        "budget": {"target": "10s", "stages": [{"name": "retrieval", "target": "1s"}]},
    }
    ns.apply(rag, index, *rest)
    ns.until_ready("rag")
    assert not ns.get("statefulsets")

    ns.patch("rag", {"regions": [east, west]})
    eventually(lambda: "metadata" in (d := ns.read("deployments", "rag-west")) and "spec" in d)
    assert "west" in index_status(ns).regions
    found = sql(ns, "docs-read-west", NEAREST, "When do refunds arrive on my card?")
    assert found == sql(ns, "docs-db", NEAREST, "When do refunds arrive on my card?")
    assert found[0].startswith("Refunds")
    assert sql(ns, "docs-db", "select temporary from pg_replication_slots") == [True]
    eventually(lambda: ns.weights("rag") == {"rag-east": 50, "rag-west": 50})
    ns.until_routed()
    assert ask(ns, "I forgot my password").headers["X-Passages"].startswith("Reset")
    (replica,), (model,) = ns.pods(REPLICA), ns.pods("rag-west")
    assert model["spec"]["nodeName"] == replica["spec"]["nodeName"]

    before = restarts(ns)
    with ns.traffic(5) as load, writing_and_reading(ns) as answers:
        until_index(ns, lambda status: status.retrieval)
        heading, row = ns.kubectl("get", "vix").stdout.splitlines()
        assert (
            " ".join(heading.split()) == "NAME ENGINE PRIMARY COPIES LAG RETRIEVAL READY REASON AGE"
        )
        assert row.split()[:4] == ["docs", "pgvector", "east", "2/2"]
        ns.until("rag", lambda status: all(pool.retrieval.samples for pool in status.pools))
        until_reading(ns, "west", REPLICA)
        eventually(lambda: answers[-1] is True)

        sql(ns, REPLICA, "select pg_wal_replay_pause()")
        until_index(ns, lambda status: status.reason == "CopyStale")
        until_reading(ns, "west", "docs-db")
        eventually(lambda: answers[-1] is False)
        stale_since = len(answers) - 1
        eventually(lambda: not ns.weights("rag").get("rag-west"))
        assert set(answers[stale_since:]) == {False}
        sql(ns, REPLICA, "select pg_wal_replay_resume()")
        until_reading(ns, "west", REPLICA)
        eventually(lambda: answers[-1] is True)
        eventually(lambda: ns.weights("rag").get("rag-west"))
    assert set(answers) == {True, False}
    assert not [result.error for result in load.results if result.error]
    assert restarts(ns) == before

    primary = ns.pods("docs-db")[0]["metadata"]["uid"]
    ns.patch("rag", {"regions": [east]})
    eventually(lambda: not ns.get("statefulsets"))
    ns.kubectl("delete", "aid,vix", "--all", "--cascade=foreground")
    (claim,) = ns.get("persistentvolumeclaims")
    assert claim["status"]["phase"] == "Bound"
    assert not claim["metadata"].keys() & {"deletionTimestamp", "ownerReferences"}
    assert [pod["metadata"]["uid"] for pod in ns.pods("docs-db")] == [primary]


@pytest.mark.slow
def test_a_replica_that_was_away_holds_no_log_and_is_seeded_again(ns):
    rag, index, rest = example(ns)
    rag["spec"]["regions"] = [{"name": "west", "networkLatency": "60ms"}]
    rag["spec"]["retrieval"]["colocation"] = "Preferred"
    index["spec"]["readReplicas"]["podTemplate"] = {"spec": {"terminationGracePeriodSeconds": 6}}
    ns.apply(rag, index, *rest)
    until_reading(ns, "west", REPLICA)
    ns.until_condition("rag", "Colocated", "True BesideIndex")
    ns.until_ready("rag")
    (model,) = ns.pods("rag-west")

    ns.kubectl("patch", "vix", "docs", "--type=merge", '-p={"spec": {"allowedRegions": ["east"]}}')
    assert until_reading(ns, "west", "docs-db").reason == "RegionNotAllowed"
    status = ns.until_condition("rag", "Colocated", "False ReadingRemotely")
    assert (condition(status, "Ready"), status.sla.budget.network) == ("True Serving", "60ms")
    eventually(lambda: not sql(ns, "docs-db", "select 1 from pg_replication_slots"))
    for number in range(3):
        sql(ns, "docs-db", "insert into passages values (%s)", f"Written meanwhile, {number}.")
        sql(ns, "docs-db", "select pg_switch_wal()")
        sql(ns, "docs-db", "checkpoint")

    ns.apply(index)
    until_reading(ns, "west", REPLICA)
    assert sql(ns, REPLICA, "select count(*) from passages") == [7]
    assert ns.kubectl("logs", f"{REPLICA}-0", "-c", "postgres").stdout.count("Seeding from") == 1
    assert ns.pods("rag-west")[0]["metadata"]["uid"] == model["metadata"]["uid"]


@pytest.mark.slow
def test_a_replica_follows_a_raised_limit_and_outlives_a_primary_that_lost_its_data(ns):
    rag, index, rest = example(ns)
    rag["spec"]["regions"] = [{"name": "west", "minReplicas": 1}]
    ns.apply(rag, index, *rest)
    until_reading(ns, "west", REPLICA)

    def logs(container):
        return ns.kubectl("logs", f"{REPLICA}-0", "-c", container).stdout

    sql(ns, "docs-db", "alter system set max_connections = 120")
    ns.fault(ns.pods("docs-db")[0], crash="to apply it")
    eventually(
        lambda: logs("postgres").count("starting PostgreSQL") == 2, explain=lambda: logs("lag")
    )
    until_index(ns, lambda status: status.ready_copies == "2/2" and status.reason == "Serving")
    assert sql(ns, REPLICA, "show max_connections") == ["120"]

    # The example's primary has no volume, so its next pod is another database.
    ns.kubectl("delete", "pod", "-l", "app=docs-db", "--grace-period=1")
    eventually(lambda: "not the primary's" in logs("lag"))
    until_index(ns, lambda status: [copy.ready for copy in status.copies] == [True, False])
    assert logs("postgres").count("Seeding from") == 1
