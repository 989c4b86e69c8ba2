"""Agents behind a relay that a test can cut and freeze."""

from snippbot_nb.testing import Relay


def listen_port(hub):
    return int(hub.status().listen.rpartition(":")[2])


def add_relayed_agent(hub, name="far", *, config=None, env=None):
    """A started agent whose only way to the hub is the returned relay, which the caller closes."""
    invitation = hub.pair()
    relay = Relay(listen_port(hub))
    agent = hub.new_agent(name, config=config, env=env)
    agent.pair(invitation.code, f"127.0.0.1:{relay.port}")
    agent.start()
    hub.wait_online(agent)
    return agent, relay
