"""How training's time and memory grow with ten times the work, and what a second training beside it costs.

python benchmarks/scaling.py
"""

import functools
import multiprocessing
import statistics

import timing  # isort: skip
import networks
from contestants import Contestant, peak_megabytes

BASE = networks.Network((200, 1), 16, 2, 10, networks.signal)
TENFOLD = {
    "samples": BASE._replace(steps=100),
    "batch": BASE._replace(batch_size=160),
    "length": BASE._replace(shape=(2000, 1)),
    "depth": BASE._replace(body=functools.partial(networks.signal, depth=21)),  # 20 wide layers for 2
}


def measure(network: networks.Network) -> tuple[float, float]:
    """The time of an epoch over that of the base network's, timed in turns, and the megabytes that it adds."""
    import layerkit

    def epoch(network: networks.Network) -> functools.partial:
        data = network.data(network.batch_size * network.steps)
        return functools.partial(network.build(layerkit).fit, *data, network.batch_size, verbose=0)

    epoch(BASE._replace(shape=(4, 1)))()  # loads whatever a first fit loads
    before, job = peak_megabytes(), epoch(network)
    job()
    added = peak_megabytes() - before
    seconds = timing.median_seconds({"base": epoch(BASE), "this": job}, rounds=3)
    return seconds["this"] / seconds["base"], added


def two_at_once(network: str) -> float:
    pair = [Contestant("layerkit", network, "train") for _ in range(2)]
    for each in pair:
        each.await_ready()

    def together() -> float:
        for each in pair:
            each.start_round()
        return statistics.mean([each.finish_round() for each in pair])

    times = timing.in_turns({"alone": pair[0].milliseconds, "together": together}, rounds=5)
    for each in pair:
        each.close()
    return times["together"] / times["alone"]


def main() -> None:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        (_, base), *others = pool.map(measure, [BASE, *TENFOLD.values()], chunksize=1)
    for what, (time, megabytes) in zip(TENFOLD, others, strict=True):
        print(f"Ten times the {what}: {time:.1f} times the time, {megabytes:.0f} MB for {base:.0f}")
    for network in ("mlp", "convnet", "signal"):
        print(f"Two trainings of {network} at once: each takes {two_at_once(network):.1f} times as long")


if __name__ == "__main__":
    main()
