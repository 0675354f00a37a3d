"""Reads the assembly of baseline.c for ARM: the tiles' inner loops must fuse their multiplications and spill nothing.

python .ci/check_neon.py baseline.s
"""

import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import networkx as nx

Blocks = dict[str, list[str]]
BRANCH = re.compile(r"(b|b\.?(?:eq|ne|[cv][sc]|h[si]|l[soet]|g[et]|mi|pl)|[ct]bn?z|br|ret)(?:\s|$)")
FULLEST_TILE = 24  # sums, of the 32 registers


def blocks_by_function(text: str) -> dict[str, Blocks]:
    functions: dict[str, Blocks] = {}
    blocks: Blocks = {}
    block: list[str] = []
    for number, line in enumerate(re.split("//|;", line)[0].strip() for line in text.splitlines()):
        line = re.sub(r"^(fm..)\.4s", r"\1", line)  # Apple's spelling
        if line.endswith(":"):
            blocks = blocks if line.startswith((".L", "L")) else functions.setdefault(line.strip("_:"), {})
            block = blocks[line[:-1]] = []
        elif line and not line.startswith("."):
            block.append(line)
            if BRANCH.match(line):
                block = blocks[f"after {number}"] = []
    return functions


def innermost(graph: nx.DiGraph, flow: nx.DiGraph) -> Iterator[set[str]]:
    """The loops in this part of the flow that multiply vectors, and hold no other loop that does."""
    for loop in nx.strongly_connected_components(graph):
        body = graph.subgraph(loop).copy()
        if body.edges and any(count(flow.nodes[name]["lines"], r"fm(la|ul)\s+v") for name in loop):
            entries = [name for name in loop if not loop.issuperset(flow.pred[name])]
            body.remove_edges_from(list(body.in_edges(entries or loop)))
            yield from list(innermost(body, flow)) or [loop]


def inner_loops(blocks: Blocks) -> list[list[str]]:
    flow = nx.DiGraph()
    flow.add_nodes_from((name, {"lines": lines}) for name, lines in blocks.items())
    for name, after in itertools.pairwise([*blocks, None]):
        words = blocks[name][-1].split() if blocks[name] else [""]
        targets = [words[-1]] * bool(BRANCH.match(words[0])) + [after] * (words[0] not in ("b", "br", "ret"))
        flow.add_edges_from((name, target) for target in targets if target in blocks)
    return [[line for name in loop for line in blocks[name]] for loop in innermost(flow, flow)]


def count(lines: list[str], pattern: str) -> int:
    return sum(bool(re.match(pattern, line)) for line in lines)


def main(path: str) -> None:
    faults, fullest = [], 0
    for name, blocks in blocks_by_function(Path(path).read_text()).items():
        if not name.startswith(("tiles_", "band_")) or not (loops := inner_loops(blocks)):
            continue
        sums = max(len(set(re.findall(r"fmla\s+(v\d+)", "\n".join(loop)))) for loop in loops)
        size, fused = max((len(loop), count(loop, r"fmla\s+v")) for loop in loops)
        unfused = sum(count(loop, r"fmul\s+v") for loop in loops)
        spills = sum(count(loop, r"(ld|st)\S+\s+\{? ?[vqds]\d.*\[(sp|x29, #-)") for loop in loops)
        print(f"{name:28}{sums:3} sums,{fused:4} fmla in{size:4} instructions, {unfused} fmul, {spills} spills")
        faults, fullest = faults + [name] * bool(unfused or spills), max(fullest, sums)
    if faults or fullest < FULLEST_TILE:
        sys.exit(f"Unfused or spilling: {faults}. The fullest tile has {fullest} sums, and should have {FULLEST_TILE}")


if __name__ == "__main__":
    main(sys.argv[1])
