"""Sizes and waits that more than one program must agree on."""

import os

PROTOCOL_VERSION = 1

KIB = 1024
MIB = 1024 * KIB

UNAUTHENTICATED_FRAME_BYTES = 16 * KIB
REQUEST_BYTES = 8 * MIB
REQUEST_FRAME_BYTES = 12 * MIB  # a request after JSON escapes and base64
DEVICE_FRAME_BYTES = 2 * MIB
CHUNK_BYTES = 512 * KIB
INLINE_OUTPUT_BYTES = 16 * KIB
OUTPUT_BYTES = 1024 * MIB
OUTPUT_TAIL_BYTES = 4 * MIB
OUTPUT_WINDOW_BYTES = 8 * MIB
PIPE_WINDOW_BYTES = 16 * MIB
PIPE_MESSAGE_BYTES = 1 * MIB
WAITING_JOBS = 1000
CONTRACTS_BYTES = 512 * KIB
COMMANDS_PER_DEVICE = 200
FACTS_BYTES = 64 * KIB
OPEN_CODES = 10
WRONG_CODES = 5

DEFAULT_PORT = 18781
DEFAULT_TIMEOUT_S = 300.0
KILL_AFTER_S = 2.0

# Tests of long silences shrink every wait below by one factor.
_SCALE = float(os.environ.get("SNIPPBOT_TIME_SCALE", "1"))
LOGIN_S = 10 * _SCALE
PING_AFTER_S = 15 * _SCALE
SILENCE_S = 40 * _SCALE
DELIVERY_S = 60 * _SCALE
POLL_S = 5 * _SCALE
RETRY_PUSH_S = 30 * _SCALE
RETRY_CAP_S = 30 * _SCALE
LINK_GRACE_S = 10 * _SCALE
RESTART_GRACE_S = 35 * _SCALE  # longer than RETRY_CAP_S: every live agent is back by then

REQUEST_TOO_LARGE = (
    "A request (script, env and stdin together) may hold at most 8 MiB. Send large data with put() instead."
)
