"""Times layerkit beside other frameworks on the CPU, and prints a Markdown table. Run it on a quiet machine.

    pip install torch==2.13.0 keras jax tensorflow-cpu onnx onnxruntime openvino matplotlib
    python benchmarks/compare.py train [SET or NETWORK ...] [--against PEER ...] [--chart FILE]

`train` is a step of `fit`, `predict` one batch, and `latency` one sample. The speed-up is over the fastest peer.
"""

import argparse
import statistics

import timing  # isort: skip
from contestants import CONTESTANTS, Contestant
from graphs import GRAPHS
from networks import AWKWARD, NETWORKS, STANDARD

PEERS = {"train": ["torch", "torch-compile", "keras-jax", "keras-tf"], "predict": ["onnxruntime", "openvino"]}
SETS = {"stacks": STANDARD, "awkward": AWKWARD, "graphs": GRAPHS}
HOPELESS = 2  # a peer this many times slower than the best peer in the first round sits out the others


def race(names: list[str], network: str, task: str, rounds: int) -> tuple[list[float], list[float]]:
    """Each contestant's milliseconds, and its peak megabytes."""
    running = {name: Contestant(name, network, task) for name in names}
    try:
        for contestant in running.values():
            contestant.await_ready()
        times = timing.in_turns({name: each.milliseconds for name, each in running.items()}, 1)
        bar = HOPELESS * min(times[name] for name in names[1:])
        rivals = {name: each.milliseconds for name, each in running.items() if name == names[0] or times[name] < bar}
        times |= timing.in_turns(rivals, rounds)
        return [times[name] for name in names], [running[name].megabytes for name in names]
    finally:
        for contestant in running.values():
            contestant.close()


def draw(path: str, names: list[str], results: dict[str, list[float]]) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 2.8), layout="constrained")
    axes, width = figure.subplots(), 0.8 / len(names)
    colours = ["#0b63c4", "#e08a3c", "#a85a1c", "#9aa5a0", "#5d6863"]
    for index, name in enumerate(names):
        speeds = [min(times[1:]) / times[index] for times in results.values()]
        places = [place - 0.4 + width * (index + 0.5) for place in range(len(results))]
        bars = axes.bar(places, speeds, width, label=name, color=colours[index % len(colours)])
        if index == 0:
            axes.bar_label(bars, fmt="%.1f")
    axes.set_xticks(range(len(results)), list(results))
    axes.set_ylabel("Speed (fastest peer = 1)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(names), frameon=False)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("task", choices=["train", "predict", "latency"])
    parser.add_argument("networks", nargs="*", help="\n".join(f"{name}: {' '.join(SETS[name])}" for name in SETS))
    parser.add_argument("--against", nargs="+", choices=CONTESTANTS, metavar="PEER", help=" ".join(CONTESTANTS))
    parser.add_argument("--ours", choices=CONTESTANTS, metavar="CONTESTANT", default="layerkit")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", help="a picture to write, such as speed.svg")
    options = parser.parse_args()
    networks = [each for name in options.networks or ["stacks"] for each in SETS.get(name, [name])]
    if unknown := set(networks) - set(NETWORKS):
        parser.error(f"unknown networks {sorted(unknown)}")
    names = [options.ours, *(options.against or PEERS.get(options.task, PEERS["predict"]))]
    print("| Network |", " | ".join(names), f"| Speed-up | Peak MB, {names[0]} | {names[1]} |")
    print("|---" + "|--:" * (len(names) + 3) + "|")
    results = {}
    for network in networks:
        times, megabytes = race(names, network, options.task, options.rounds)
        cells = [f"{each:.3g}" for each in times] + [f"{min(times[1:]) / times[0]:.2f}"]
        print("|", " | ".join([network, *cells, *(f"{each:.0f}" for each in megabytes[:2])]), "|", flush=True)
        results[network] = times
    mean = statistics.geometric_mean(min(times[1:]) / times[0] for times in results.values())
    print(f"\nMilliseconds a step. Geometric mean of the speed-ups: {mean:.2f}")
    if options.chart:
        draw(options.chart, names, results)


if __name__ == "__main__":
    main()
