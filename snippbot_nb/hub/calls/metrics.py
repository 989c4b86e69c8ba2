"""Reading heartbeats."""

from snippbot_agent.protocol.metrics import QueryMetrics
from snippbot_nb.hub.service import Context, serves


@serves(QueryMetrics, needs="read")
async def query_metrics(call: QueryMetrics, context: Context) -> memoryview:
    devices = context.hub.devices
    any_named = call.target is not None or devices.by_id
    chosen = devices.select("all" if call.target is None else call.target, past=True) if any_named else []
    return await context.hub.metrics.query(chosen, call)
