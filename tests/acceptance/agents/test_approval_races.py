"""Several people decide on one call at once."""

from concurrent.futures import ThreadPoolExecutor

from harness import call
from harness.agents import body
from harness.agents_approvals import decide, decision, wait


def test_of_decisions_that_race_on_two_replicas_one_wins_and_everyone_is_told_so(serve, database, bank):
    replicas = [serve(bank.config(), database=database) for _ in range(2)]
    with ThreadPoolExecutor(6) as pool:
        for _ in range(5):
            bank.requests.clear()
            refund = call("refund", amount=100)
            batch = wait(replicas[0], call("note", text="a"), refund, thread="t")
            edits = [decision(refund, "edit", args={"amount": amount}) for amount in range(6)]
            answers = list(map(body, pool.map(decide, replicas * 3, [batch] * 6, edits)))
            [sent] = bank.received("refund")
            told = [len(answer.pop("ignored", [])) for answer in answers]
            assert told == [int(amount != sent["amount"]) for amount in range(6)]
            assert all(answer == answers[0] for answer in answers)
            assert answers[0]["calls"][1]["update"] == {"refunded": sent["amount"]}
            assert len(bank.received("note")) == 1
