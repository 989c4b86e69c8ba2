"""Sharing a hub. Only its owner may do these, on the hub's own machine."""

from typing import TYPE_CHECKING

from snippbot_agent.protocol.tokens import CreateToken, ListTokens, RevokeToken, TokenRecord

if TYPE_CHECKING:
    from snippbot_nb.client.connection import Connection


class Token(str):
    """Text that a notebook does not show, and so does not save. `print` it to see it."""

    def __repr__(self) -> str:
        return "<token; print() it to see it>"


class HubTokens:
    connection: "Connection"

    def create_token(self, name: str, *, read_only: bool = False) -> Token:
        """A token for `connect(url, token=...)` and the HTTP API. History shows `name` beside its jobs."""
        return Token(self.connection.call(CreateToken(name, read_only), str))

    def tokens(self) -> list[TokenRecord]:
        return self.connection.call(ListTokens(), list[TokenRecord])

    def revoke_token(self, name: str) -> None:
        """End a token and close its connections. The jobs that it started go on."""
        self.connection.call_raw(RevokeToken(name))
