"""The default: a mixture where the baseline shows distinct regimes, and otherwise a few cells."""

from core.regimes.cells import cell_count, cut_cells
from core.regimes.mixture import partition_from_labels
from core.regimes.partition import Partition
from core.regimes.sample import Sample
from core.regimes.search import Groups


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    """Seldom visited groups may be stages of a slow wander: they stand only if `count` agrees."""
    if groups.count > 1 and (groups.count == count or (count is None and groups.recur)):
        return partition_from_labels(sample, groups.labels)
    return cut_cells(sample, count or cell_count(sample))
