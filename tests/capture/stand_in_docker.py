"""Follows the documented flags and output of Docker's command line, with no engine. Its state is in ~/docker.json."""

import argparse
import json
import os
import subprocess
import sys

parser = argparse.ArgumentParser(allow_abbrev=False)
verbs = parser.add_subparsers(dest="verb")
ps, start, stop, logs, run = (verbs.add_parser(verb) for verb in ("ps", "start", "stop", "logs", "exec"))
for verb in (start, stop, logs, run):
    verb.add_argument("container")
for verb, flag in [
    (ps, "--all"),
    (ps, "--no-trunc"),
    (logs, "--timestamps"),
    (logs, "--follow"),
    (run, "--interactive"),
]:
    verb.add_argument(flag, action="store_true")
for verb, flag in [(ps, "--format"), (stop, "-t"), (logs, "--tail"), (logs, "--since")]:
    verb.add_argument(flag)
for flag in ("--user", "--workdir", "--env-file"):
    run.add_argument(flag)
run.add_argument("command", nargs=argparse.REMAINDER)
given = parser.parse_args()

state_file = os.path.expanduser("~/docker.json")
if not os.path.exists(state_file):
    sys.exit("Cannot connect to the Docker daemon at unix:///var/run/docker.sock. Is the docker daemon running?")
with open(state_file) as file:
    states = json.load(file)
if given.verb != "ps" and given.container not in states:
    sys.exit(f"Error response from daemon: No such container: {given.container}")

if given.verb == "ps":
    assert given.format == "{{json .}}"
    for name, state in states.items():
        if given.all or state == "running":
            facts = {"Command": "\"nginx -g 'daemon off;'\"", "CreatedAt": "2026-03-10 00:15:05 +0100 CET"}
            facts |= {"ID": "a762a2b37a1d", "Image": "nginx", "Labels": "", "Names": name, "Ports": "80/tcp"}
            print(
                json.dumps(facts | {"State": state, "Status": "Up 3 seconds" if state == "running" else "Exited (0)"})
            )
elif given.verb in ("start", "stop"):
    with open(state_file, "w") as file:
        json.dump(states | {given.container: "running" if given.verb == "start" else "exited"}, file)
    print(given.container)
elif given.verb == "logs":
    lines = ["one", "two", "three"]
    for line in lines[len(lines) - int(given.tail or len(lines)) :]:
        print("2026-03-10T00:15:05.000000000Z " * given.timestamps + line)
    print("warning", file=sys.stderr)
else:
    env = {"PATH": os.defpath}
    if given.env_file:
        with open(given.env_file) as file:
            env |= dict(line.rstrip("\n").split("=", 1) for line in file)
    # As under an engine, the command is no descendant of this program, and outlives it.
    ended, report = os.pipe()
    os.set_inheritable(report, True)
    orphan = ["sh", "-c", f'exec 9<&0; ("$@" <&9; echo $? >/dev/fd/{report}) &', "sh", *given.command]
    stdin = None if given.interactive else subprocess.DEVNULL
    subprocess.run(orphan, env=env, cwd=given.workdir, stdin=stdin, pass_fds=[report], start_new_session=True)
    os.close(report)
    sys.exit(int(os.read(ended, 9) or 137))
