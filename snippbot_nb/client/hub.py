"""The hub, as a user sees it."""

import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import msgspec

from snippbot_agent.protocol import calls
from snippbot_agent.protocol.calls import DeviceRecord
from snippbot_agent.protocol.errors import InvalidInput
from snippbot_nb.client.connection import Connection
from snippbot_nb.client.device import Device, Fleet, split_tags
from snippbot_nb.client.endpoint import Endpoint, OwnHub, find_endpoint
from snippbot_nb.client.features.metrics import HubMetrics
from snippbot_nb.client.features.tokens import HubTokens
from snippbot_nb.client.feed import Feed, OutputStore
from snippbot_nb.client.invitation import Invitation
from snippbot_nb.client.job import FleetJobs, Job
from snippbot_nb.client.selection import Selection, selector
from snippbot_nb.client.shown import Shown
from snippbot_nb.client.times import Duration, Moment, cutoff, moment, seconds

if TYPE_CHECKING:
    import pandas as pd
    from anywidget import AnyWidget

_HISTORY_PAGE = 50_000
_DEVICE_COLUMNS = [
    *(
        "name",
        "online",
        "tags",
        "platform",
        "architecture",
        "last_seen",
        "capabilities",
        "transport",
        "open_jobs",
    ),
    *("blocked", "conflict", "agent_version", "id"),
]
_made: list["weakref.ref[Hub]"] = []


def connect(url: str | None = None, *, token: str | None = None, headers: Mapping[str, str] | None = None) -> "Hub":
    """Connect to your own hub, starting it if need be; or to a shared one, by `url` and `token`.

    `headers` are for a proxy in front of it, such as Cloudflare Access.
    SNIPPBOT_NB_URL, SNIPPBOT_NB_TOKEN and SNIPPBOT_NB_HEADERS stand in for the arguments.
    """
    return Hub(find_endpoint(url, token, headers))


def newest_hub() -> "Hub | None":
    """The open hub that this process connected to last, which the magics use."""
    return next((hub for made in reversed(_made) if (hub := made()) and not hub.connection.closed), None)


class Hub(Shown, HubMetrics, HubTokens):
    """Your devices, their jobs and their metrics. Get one from `connect()`."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.connection = Connection(endpoint)
        weakref.finalize(self, self.connection.close).atexit = False
        _made.append(weakref.ref(self, _made.remove))

    def pair(
        self,
        tags: str | list[str] | None = None,
        *,
        uses: int = 1,
        ttl: Duration = 300,
        replaces: Selection | None = None,
        stock: bool = False,
    ) -> Invitation:
        """A six-digit code for one device; or a long one, for more `uses` or a `ttl` past five minutes.

        The device gets `tags`. With `replaces`, it takes over that device's name and history.
        `stock=True` makes a code for an unmodified Snippbot agent.
        """
        call = calls.Invite(
            split_tags(tags or []), uses, seconds(ttl, "ttl"), selector(replaces) if replaces else None, stock
        )
        return Invitation(self, self.connection.call(call, calls.InviteRecord))

    def devices(self, target: Selection | None = None) -> "pd.DataFrame":
        """A row for each paired device."""
        import pandas as pd

        records = self.device_records(target)
        frame = pd.DataFrame({column: [getattr(record, column) for record in records] for column in _DEVICE_COLUMNS})
        frame["last_seen"] = _timestamps(frame["last_seen"])
        return frame.astype({"online": bool, "blocked": bool, "open_jobs": int})

    def device_records(self, target: Selection | None = None) -> list[DeviceRecord]:
        """The same without pandas."""
        return self.connection.call(calls.ListDevices(None if target is None else selector(target)), list[DeviceRecord])

    def device(self, name: Selection) -> Device:
        """The device with this name or id."""
        records = self.device_records(selector(name))
        if len(records) > 1:
            raise InvalidInput(f"{name!r} matches {len(records)} devices. Name one, or use hub.fleet().")
        return Device(self, records)

    def fleet(self, target: Selection = "all") -> Fleet:
        """Devices by name, "pi-*", "tag:x", "all", "a,b" or a list. No match is an error."""
        return Fleet(self, self.device_records(selector(target)))

    def job(self, key: str) -> Job | FleetJobs:
        """The job with this id, or the newest with this label; if that went to a fleet, all its jobs."""
        store, jobs, new_feeds = OutputStore(), [], []
        for record in self.connection.call(calls.FindJobs(key), calls.FoundJobs).jobs:
            feed = self.connection.feed(record.id)
            if not feed or feed.failure:
                new_feeds.append(feed := Feed(record.id, store, wants_log=False))
                feed.update(record)
            jobs.append(Job(self, feed, record))
        if unfinished := [feed for feed in new_feeds if not feed.done]:
            self.connection.follow(unfinished)
        return jobs[0] if len(jobs) == 1 else FleetJobs(jobs)

    def history(
        self,
        target: Selection | None = None,
        *,
        since: Moment | None = None,
        label: str | None = None,
        limit: int | None = None,
    ) -> "pd.DataFrame":
        """A row for each job, newest first."""
        import pandas as pd

        frame = pd.DataFrame(self.history_columns(target, since=since, label=label, limit=limit))
        frame["created_at"] = _timestamps(frame["created_at"])
        return frame.astype({"exit_code": "Int64", "duration": float})

    def history_columns(
        self,
        target: Selection | None = None,
        *,
        since: Moment | None = None,
        label: str | None = None,
        limit: int | None = None,
    ) -> dict[str, list[Any]]:
        """The same without pandas."""
        call = calls.History(
            None if target is None else selector(target),
            None if since is None else moment(since, "since", self.connection.hub_time()),
            label,
        )
        columns: dict[str, list[Any]] = {}
        while True:
            wanted = _HISTORY_PAGE if limit is None else limit - len(columns.get("id", ()))
            page = self.connection.call(
                msgspec.structs.replace(call, limit=min(wanted, _HISTORY_PAGE)), calls.HistoryPage
            )
            for name, values in page.columns.items():
                columns.setdefault(name, []).extend(values)
            if page.next is None or len(columns["id"]) == limit:
                return columns
            call.before = page.next

    def prune(self, *, before: Moment) -> calls.Pruned:
        """Delete the jobs that finished, and the heartbeats taken, before a time or a duration ago such as "30d"."""
        return self.connection.call(calls.Prune(cutoff(before, "before", self.connection.hub_time())), calls.Pruned)

    def status(self) -> calls.HubStatus:
        """The hub's version, listeners, counts and disk use."""
        return self.connection.call(calls.GetStatus(), calls.HubStatus)

    def panel(self) -> "AnyWidget":
        """A widget to pair devices, send commands from forms, and browse history."""
        from snippbot_nb.widgets.panel import panel

        return panel(self)

    def dashboard(self, target: Selection | None = None, **options: Any) -> "AnyWidget":
        """A widget with live charts of heartbeats."""
        from snippbot_nb.widgets.dashboard import dashboard

        return dashboard(self, target, **options)

    def close(self) -> None:
        """Close this connection. The hub and its jobs go on."""
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        endpoint = self.connection.endpoint
        place = endpoint.home.folder if isinstance(endpoint, OwnHub) else endpoint.url.partition("?")[0]
        return f"<Hub at {place}{', closed' * self.connection.closed}>"


def _timestamps(unix_seconds: "pd.Series[Any]") -> "pd.Series[Any]":
    import pandas as pd

    return pd.to_datetime((unix_seconds.astype(float) * 1000).round(), unit="ms", utc=True).dt.as_unit("ms")
