"""The regime learners by name. Each is a `core.regimes.learn.Learner`, imported when it is first used."""

METHODS = {
    "auto": "core.regimes.auto:learn",
    "kmeans": "core.regimes.kmeans:learn",
    "mixture": "core.regimes.mixture:learn",
}
