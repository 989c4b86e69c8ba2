"""What a `%%remote` cell costs in a real kernel, over a cell that makes the same call and shows nothing."""

import os

from jupyter_client.manager import start_new_kernel

from benchmarks.harness import US, Bench

CALL = "the same call"
CASES = [
    # The title, the target, the script, the end of its output, rounds, repeats, and the most that it may add in ms.
    ("`echo hi`", "at-0ms", "echo hi", "hi", 15, 10, 10),
    ("`echo hi` at 20 ms", "at-20ms", "echo hi", "hi", 8, 5, 10),
    ("`echo hi` on 10 devices", "tag:ten", "echo hi", "hi", 10, 5, 10),
    ("`seq 3000000`", "at-0ms", "seq 3000000", "3000000", 9, 1, None),
]


def run(bench: Bench) -> None:
    bench.agent(0)
    bench.agent(20)
    bench.hub.add_agents([f"one-of-{number}" for number in range(2 if bench.quick else 10)], tags=["ten"])
    manager, client = start_new_kernel(env={**os.environ, "SNIPPBOT_NB_HOME": str(bench.hub.home.folder)})
    bench.stack.callback(manager.shutdown_kernel, now=True)
    bench.stack.callback(client.stop_channels)

    def execute(source: str) -> str:
        """Run a cell until the kernel is idle, and return the last thing that it showed."""
        messages: list[dict] = []
        reply = client.execute_interactive(source, output_hook=messages.append)
        assert reply["content"]["status"] == "ok", reply["content"]
        shown = [each["content"]["data"]["text/plain"] for each in messages if "data" in each["content"]]
        return shown[-1] if shown else ""

    execute("%load_ext snippbot_nb\nimport snippbot_nb as snb\nhub = snb.connect()")
    for title, target, script, ending, rounds, repeats, at_most in CASES:
        execute(f"target = hub.{'fleet' if ':' in target else 'device'}({target!r})")
        cells = {US: f"%%remote --on {target} --out r\n{script}", CALL: f"r = target.shell({script!r})"}

        def check(name: str, shown: str, ending: str = ending) -> None:
            assert name == CALL or shown.endswith(f"\n{ending}"), shown
            stdout = "r.stdout_tail() if isinstance(r, snb.Result) else r[target.names[-1]].stdout"
            execute(f"assert r.ok and ({stdout}).endswith('{ending}\\n'); del r")

        contenders = {name: (lambda source=source: execute(source)) for name, source in cells.items()}
        row = bench.compare(f"A cell with {title}", contenders, rounds=rounds, repeats=repeats, check=check)
        bench.figure(f"What the magic adds to {title}", row.medians[US] - row.medians[CALL], "ms", at_most=at_most)
