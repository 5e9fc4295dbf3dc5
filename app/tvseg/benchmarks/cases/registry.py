"""Every case of the speed benchmark, by name."""

from tvseg.benchmarks.cases.cae_structure import CAE_STRUCTURE
from tvseg.benchmarks.cases.cells import INSTANCES, MEMBRANES
from tvseg.benchmarks.cases.command import COMMAND_LINE
from tvseg.benchmarks.cases.felzenszwalb_relative import CAE, CAE_PLUS, DEEP, MERGE
from tvseg.benchmarks.cases.gbs import GBS
from tvseg.benchmarks.cases.kmeans import KMEANS
from tvseg.benchmarks.cases.meanshift import MEANSHIFT, MEANSHIFT_WIDE
from tvseg.benchmarks.cases.measure import MEASURE_100K, MEASURE_300
from tvseg.benchmarks.cases.ncut import NCUT
from tvseg.benchmarks.cases.quickshift import QUICKSHIFT
from tvseg.benchmarks.cases.region_scores import REGION_SCORES
from tvseg.benchmarks.cases.request import REQUEST
from tvseg.benchmarks.cases.slic import SLIC
from tvseg.benchmarks.cases.tv import TV, TV_COARSE
from tvseg.benchmarks.cases.watershed import WATERSHED

CASES = {
    "merge": MERGE,
    "deep": DEEP,
    "gbs": GBS,
    "meanshift": MEANSHIFT,
    "meanshift_wide": MEANSHIFT_WIDE,
    "quickshift": QUICKSHIFT,
    "slic": SLIC,
    "watershed": WATERSHED,
    "kmeans": KMEANS,
    "ncut": NCUT,
    "instances": INSTANCES,
    "membranes": MEMBRANES,
    "cae": CAE,
    "cae_plus": CAE_PLUS,
    "cae_structure": CAE_STRUCTURE,
    "tv": TV,
    "tv_coarse": TV_COARSE,
    "region_scores": REGION_SCORES,
    "measure_300": MEASURE_300,
    "measure_100k": MEASURE_100K,
    "request": REQUEST,
    "command": COMMAND_LINE,
}
