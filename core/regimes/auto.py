"""The default: a mixture where the baseline shows distinct regimes, and otherwise a few cells."""

from bsimon.core.regimes.cells import cell_count, cut_cells
from bsimon.core.regimes.mixture import partition_from_labels
from bsimon.core.regimes.partition import Partition
from bsimon.core.regimes.sample import Sample
from bsimon.core.regimes.search import Groups


def learn(sample: Sample, groups: Groups, count: int | None) -> Partition:
    """Seldom visited groups may be stages of a slow wander: they stand only if `count` agrees."""
    if groups.count > 1 and (groups.count == count or (count is None and groups.recur)):
        return partition_from_labels(sample, groups.labels)
    return cut_cells(sample, count or cell_count(sample))
