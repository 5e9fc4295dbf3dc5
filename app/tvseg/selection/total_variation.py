"""Total-variation smoothing on a graph.

Each threshold of the result is a minimum cut (Chambolle and Darbon, 2009), so one solution holds
the best boundary for every size of an object.
"""

import numpy as np

from tvseg.core.arrays import Array, Floats, Ints
from tvseg.core.jit import vector_kernel

SWEEP_COUNT = 12
OVERRELAXATION = np.float32(1.7)


def smooth_on_graph(
    values: Floats, masses: Floats, edges: Ints, capacities: Floats, sweep_count: int = SWEEP_COUNT
) -> tuple[Floats, Array]:
    """Minimise sum(masses * (u - values)^2) / 2 + sum(capacities * |u[a] - u[b]|) over u.

    `edges` has the nodes a and b of each edge. Return u, and (sweep_count, edges): the direction
    in which each edge was saturated in each sweep, or 0. Its derivatives follow from those.
    """
    result, saturations = values.copy(), np.empty((sweep_count, len(edges)), np.int8)
    steps, flows = compute_step_sizes(masses, edges), np.zeros_like(capacities)
    _ascend_dual(result, np.reciprocal(masses), edges, capacities, steps, flows, saturations)
    return result, saturations


def compute_step_sizes(masses: Floats, edges: Ints) -> Floats:
    """Return the change of each edge's flow per unit of difference between its nodes."""
    first, second = (1 / masses).take(edges.T)
    return OVERRELAXATION / (first + second)


@vector_kernel
def _ascend_dual(
    values: Floats,
    inverse_masses: Floats,
    edges: Ints,
    capacities: Floats,
    steps: Floats,
    flows: Floats,
    saturations: Array,
) -> None:
    for sweep in range(len(saturations)):
        for edge in range(len(edges)):
            first, second = np.uint32(edges[edge, 0]), np.uint32(edges[edge, 1])
            flow, capacity = flows[edge], capacities[edge]
            flow += (values[first] - values[second]) * steps[edge]
            saturations[sweep, edge] = np.int8(flow > capacity) - np.int8(flow < -capacity)
            flow = min(max(flow, -capacity), capacity)
            values[first] -= (flow - flows[edge]) * inverse_masses[first]
            values[second] += (flow - flows[edge]) * inverse_masses[second]
            flows[edge] = flow
