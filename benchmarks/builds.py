"""Whether other builds of layerkit train within 1.25 times the first's time. Each is a command that starts a Python.

python benchmarks/builds.py gcc/bin/python wheel/bin/python "wine windows/python.exe"
"""

import functools
import os
import shlex
import subprocess
import sys
import time

NETWORKS, ROUNDS, LIMIT = ("mlp", "convnet", "vgg", "mobile", "text"), 7, 1.25


def serve() -> None:
    """Answers each network's name with the seconds of an epoch, in the layerkit that this Python has installed."""
    import networks

    import layerkit

    layerkit.backend.use("native")
    print(layerkit.__file__, layerkit.backend.engines()["native"].detail, flush=True)

    @functools.cache
    def epoch(name: str) -> functools.partial:
        network = networks.NETWORKS[name]
        data = network.data(network.batch_size * network.steps)
        (job := functools.partial(network.build(layerkit).fit, *data, network.batch_size, verbose=0))()
        return job

    for line in sys.stdin:
        job, start = epoch(line.strip()), time.perf_counter()
        job()
        print(time.perf_counter() - start, flush=True)


def start(command: str) -> subprocess.Popen:
    arguments, environment = [*shlex.split(command), __file__, "--serve"], os.environ | {"PYTHONPATH": ""}
    process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)
    print(process.stdout.readline().strip() or sys.exit(f"{command} has no layerkit with the native engine"))
    return process


def ask(process: subprocess.Popen, network: str) -> float:
    print(network, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def main(commands: list[str]) -> bool:
    import timing  # here, since it would put the checkout on a contestant's path

    processes, worst = {command: start(command) for command in commands}, 0.0
    for network in NETWORKS:
        asks = {command: functools.partial(ask, process, network) for command, process in processes.items()}
        first, *others = timing.in_turns(asks, ROUNDS).values()
        print(f"{network:8}{first * 1e3:6.0f} ms an epoch; others", *(f"{each / first:.2f}" for each in others))
        worst = max(worst, max(others) / first)
    for process in processes.values():
        process.communicate()
    return worst <= LIMIT


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    elif len(sys.argv) < 3:
        sys.exit(__doc__)
    elif not main(sys.argv[1:]):
        sys.exit(f"A build took more than {LIMIT} times as long as the first")
