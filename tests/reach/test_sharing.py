"""A hub that others use with tokens."""

import json

import pytest

import snippbot_nb as snb
from harness import wait_until
from harness.processes import kill_hub
from harness.terminal import Terminal
from snippbot_agent.protocol.tokens import new_token


@pytest.fixture(scope="module")
def team():
    with snb.testing.local_fleet(1) as fleet:
        fleet.url = f"https://{fleet.status().listen}"
        yield fleet


def test_a_token_is_made_used_listed_and_revoked_at_the_command_line(team):
    owner = Terminal(team, "owner")
    token = owner.run("snippbot-nb token create Ada").stdout
    ada = Terminal(team, "ada", SNIPPBOT_NB_URL=team.url, SNIPPBOT_NB_TOKEN=token, SNIPPBOT_NB_HOME="unused")
    assert ada.run("snippbot-nb run --label hers 'echo hi'").stdout == "hi\n"
    assert not list(ada.home.iterdir())
    assert json.loads(owner.run("snippbot-nb history --label hers --json").stdout)[0]["user"] == "Ada"
    assert owner.run("snippbot-nb token list").stdout.splitlines()[-1].split()[:2] == ["Ada", "full"]
    owner.run("snippbot-nb token revoke ada")
    assert "does not accept this token" in ada.refused("snippbot-nb devices")


def test_a_read_only_token_reads_everything_and_changes_nothing(team):
    done = team.device("bench-0").shell("echo seen")
    with snb.connect(team.url, token=team.create_token("wall", read_only=True)) as wall:
        pi, job = wall.device("bench-0"), team.device("bench-0").start("shell", script="sleep 60")
        assert wall.job(done.id).wait().stdout == "seen\n" and done.id in wall.history_columns()["id"]
        for change in (
            lambda: pi.shell("true"),
            lambda: pi.rename("mine"),
            lambda: wall.prune(before="1s"),
            lambda: wall.job(job.id).send("x"),
            wall.job(job.id).cancel,
            pi.revoke,
            wall.pair,
        ):
            with pytest.raises(snb.PermissionDenied, match="read-only"):
                change()
    assert job.state != "completed"
    job.cancel()


def test_only_the_owner_manages_tokens(team):
    with snb.connect(team.url, token=team.create_token("bob")) as bob:
        for call in (lambda: bob.create_token("more"), bob.tokens, lambda: bob.revoke_token("bob")):
            with pytest.raises(snb.PermissionDenied, match="owner"):
                call()
    with pytest.raises(snb.InvalidInput, match="already"):
        team.create_token(" BOB ")
    with pytest.raises(snb.NotFound, match="Did you mean 'bob'"):
        team.revoke_token("bbo")


def test_revoking_closes_that_tokens_sockets_and_no_others(team):
    token = team.create_token("eve")
    with snb.connect(team.url, token=token) as eve, snb.connect(team.url, token=team.create_token("kim")) as kim:
        job, kims_socket = eve.device("bench-0").start("shell", script="sleep 60"), kim.connection.outbox
        team.revoke_token("eve")
        wait_until(lambda: eve.connection.outbox is None)
        team.create_token("eve")
        for call in (eve.device_records, job.wait):
            with pytest.raises(snb.PermissionDenied):
                call()
        assert kim.job(job.id).state != "completed" and kim.connection.outbox is kims_socket
        kim.job(job.id).cancel()


def test_a_token_goes_only_to_the_hub_that_it_names(team):
    with pytest.raises(snb.HubUnavailable, match="not the hub that made this token"):
        snb.connect(team.url, token=new_token("00" * 32))
    token = team.create_token("careful")
    for url, given, said in (
        ("http://hub.test", token, "in clear"),
        (team.url, token[:-1], "not a whole token"),
        (team.url, None, "needs a token"),
        (None, token, "URL"),
    ):
        with pytest.raises(snb.InvalidInput, match=said):
            snb.connect(url, token=given)
    with snb.connect(f" {team.status().listen}/ ", token=f" {token[:40]}\r\n{token[40:]}\n") as careful:
        assert token[4:36] not in f"{token!r} {careful!r} {careful.connection.endpoint!r}"


def test_tokens_and_revocations_outlive_the_hub_which_keeps_only_hashes(team):
    kept, revoked = team.create_token("kept", read_only=True), team.create_token("revoked")
    team.revoke_token("revoked")
    kill_hub(team)
    assert [each.read_only for each in team.tokens() if each.name in ("kept", "revoked")] == [True]
    snb.connect(team.url, token=kept).close()
    with pytest.raises(snb.PermissionDenied):
        snb.connect(team.url, token=revoked)
    assert not any(kept[4:36].encode() in file.read_bytes() for file in team.home.folder.rglob("*") if file.is_file())
    wait_until(lambda: team.device("bench-0").online)
