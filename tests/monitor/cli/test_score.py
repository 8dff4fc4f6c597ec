import numpy as np
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import silhouette_score

from tests.support.chains import double_well
from tests.support.measuring import Measurer

VALUES, SPECIES = load_iris(return_X_y=True)
IRIS = dict(zip("abcd", VALUES.T, strict=True)) | {"species": load_iris().target_names[SPECIES]}
INDICES = ("bsi", "bsi_radius", "dbi", "dbi_mean_distance")
SEPARATION = {"dbi", "dbi_mean_distance", "silhouette", "calinski_harabasz", "ecp"}
BY_SPECIES = [0.8977610424386879, 0.9921116287800735, 0.844278662445192, 0.7513707095]
NOISE = np.random.default_rng(0).normal(size=(30, 6))


@pytest.fixture
def score(tmp_path, capsys):
    return Measurer("score", tmp_path, capsys)


def indices(result):
    return [result[name] for name in INDICES]


def test_iris_by_species(score):
    result = score(IRIS, "--state Species")
    assert (result["rows"], result["features"], list(result["gpe"])) == (150, list("abcd"), list("abcd"))
    assert indices(result) == pytest.approx(BY_SPECIES, rel=1e-9)
    assert (result["ecp_null"], result["ecp"] < 0.001) == ("shuffle", True)
    assert result["sampled"] == result["undefined"] == {}
    assert result["gpe_ties"] == ["b", "d"]
    assert "transition_matrix" not in result
    singular = np.array([np.linalg.svdvals(own - own.mean(axis=0)) for own in np.split(VALUES, 3)])
    setosa = result["regimes"][0]
    assert (setosa["label"], setosa["rows"], setosa["p"]) == ("setosa", 50, pytest.approx(1 / 3))
    assert setosa["q"] == pytest.approx(singular[0].prod() / singular.prod(axis=1).sum())
    assert setosa["singular_values"] == pytest.approx(singular[0])


def test_iris_by_kmeans_against_the_truth(score):
    result = score(IRIS | {"species": SPECIES}, "--method kmeans --regimes 3 --truth species")
    expected = [0.9173217476781057, 0.9814848325426437, 0.7255872844227148, 0.6619715465]
    assert indices(result) == pytest.approx(expected, rel=1e-9)
    assert [result["nmi"], result["ari"]] == pytest.approx([0.758176, 0.730238], abs=1e-6)
    assert (result["ecp_null"], result["ecp"] < 0.05) == ("gaussian", True)


def test_labels_and_counts_are_compared_side_by_side(score):
    table = IRIS | {"half": np.arange(150) % 2}
    flags = "--state species --state half --regimes 1-2 --null shift"
    results = score(table, flags)["comparison"]
    assert [own["name"] for own in results] == ["species", "half", "auto K=1", "auto K=2"]
    assert [own["ecp_null"] for own in results] == ["shift", "shift", None, "shift"]
    assert indices(results[0]) == pytest.approx(BY_SPECIES)
    assert score.text(table, flags).splitlines()[3].split() == ["regimes", "3", "2", "1", "2"]


def test_standard_scale_measures_in_each_features_spread(score):
    result = score(IRIS, "--state species --scale standard")
    assert result["silhouette"] == pytest.approx(silhouette_score(VALUES / VALUES.std(axis=0), SPECIES))


def test_constant_empty_and_counting_columns_change_nothing(score):
    result = score(IRIS | {"flat": [7] * 150, "void": [None] * 150, "n": range(150)}, "--state species")
    assert indices(result) == pytest.approx(BY_SPECIES)
    assert result["gpe"]["flat"] is None


def test_rows_without_a_label_or_readings_are_in_no_regime(score):
    extra = {name: [*column.tolist(), 99.0, None] for name, column in IRIS.items()}
    result = score(extra | {"species": [*IRIS["species"].tolist(), None, "zz"]}, "--state species")
    assert (result["rows"], result["labelled_rows"], result["regimes"][-1]["rows"]) == (151, 150, 0)
    assert indices(result) == pytest.approx(BY_SPECIES)


def test_a_few_missing_cells_lose_no_row(score):
    result = score(IRIS | {"a": np.where(np.arange(150) % 20, VALUES[:, 0], np.nan)}, "--state species")
    assert result["labelled_rows"] == 150
    assert indices(result) == pytest.approx(BY_SPECIES, rel=0.03)


@pytest.mark.parametrize(
    ("columns", "labels", "undefined", "reason"),
    [
        (NOISE[:2], [0] * 6, SEPARATION, "only one regime"),
        (NOISE[:2], range(6), {"bsi", "bsi_radius", "silhouette", "calinski_harabasz", "ecp"}, "one row"),
        (NOISE[:2], [0, 0, 0, 0, 1, 2], set(), ""),
        (NOISE[:1], [0, 1] * 3, set(), ""),
        (NOISE, [0, 1] * 3, {"bsi"}, "too few rows"),
        (np.ones((2, 6)), [0, 1] * 3, {"bsi", "bsi_radius", *SEPARATION}, "no feature varies"),
        ([[0.1, 0.7] * 3], [0, 1] * 3, {"bsi", "bsi_radius", "calinski_harabasz"}, "within a regime"),
        ([[1.5, 1.5, 2.5, 2.5]], [0, 1] * 2, {"dbi", "dbi_mean_distance", "ecp"}, "lie apart"),
        ([[1.5]], [0], {"bsi", "bsi_radius", *SEPARATION}, "no feature varies"),
    ],
)
def test_degenerate_tables_give_nulls_with_a_reason(score, columns, labels, undefined, reason):
    result = score({f"x{j}": column for j, column in enumerate(columns)} | {"s": labels}, "--state s")
    assert {name for name in (*INDICES, *SEPARATION) if result[name] is None} == undefined
    assert set(result["undefined"]) == undefined
    assert all(reason in text for text in result["undefined"].values())


def test_what_is_sampled_is_marked(score):
    random = np.random.default_rng(0)
    table = {"x": random.normal(size=21_000), "s": random.integers(2, size=21_000)}
    assert score(table, "--state s")["sampled"] == {"silhouette": 5_000, "ecp": 20_000}
    assert "sampled, 5,000 rows" in score.text(table, "--state s")


def test_labels_alone_have_transitions_and_with_volumes_an_index(score, tmp_path):
    labels = "0\n0\n0\n1\n-1\n0\n1\n1\n0\n0\n1\n"
    result = score(labels, "--state 1")
    assert result["transition_counts"] == [[3, 3], [1, 1]]
    assert (result["bsi"], result["dwell_times"]) == (None, [2, 2])
    assert score(labels, "--state 1 --lag 2")["transition_counts"] == [[1, 3], [2, 0]]
    assert score("run\nrun\nidle\nidle\nrun\nidle\n")["transition_counts"] == [[1, 1], [2, 1]]
    (tmp_path / "volumes.csv").write_text("state,volume\n1,2\n0,3\n")
    assert score(labels, f"--state 1 --volumes {tmp_path}/volumes.csv")["bsi"] == pytest.approx(1)


def test_labels_alone_tell_a_good_coarse_graining_from_a_bad_one(score):
    places = double_well().simulate(100_000, seed=1)
    table = {"place": places, "at_barrier": places // 15, "through_a_well": np.digitize(places, [6])}
    fine, good, bad = score(table, "--state place,at_barrier,through_a_well --lag 10")["comparison"]
    assert fine["vamp2_held_out"] > good["vamp2_held_out"] > bad["vamp2_held_out"]
    assert (fine["markov_lag"], bad["markov_lag"]) == (1, None)
    assert 1 < good["markov_lag"] < good["implied_timescales"][0]
    assert [own["chapman_kolmogorov"]["passes"] for own in (fine, bad)] == [True, False]
    assert [own["states"] for own in bad["chapman_kolmogorov"]["sets"]] == [["0"], ["1"]]

    slowest = {own["lag"]: own["implied_timescales"][0] for own in good["lags"]}
    assert list(slowest)[:5] == [1, 2, 5, 10, 20]
    assert slowest[10] == good["implied_timescales"][0]
    assert slowest[1] < slowest[10] < slowest[good["markov_lag"]]
    assert slowest[good["markov_lag"]] == pytest.approx(double_well().timescales(1)[0], rel=0.25)


def test_lags_can_be_chosen_and_too_few_rows_give_no_verdict(score):
    labels = "0\n0\n1\n1\n0\n1\n"
    result = score(labels, "--state 1 --lag 2 --lags 1000000000000,1")
    assert [own["lag"] for own in result["lags"]] == [1, 2, 10**12]
    assert (result["chapman_kolmogorov"]["passes"], result["markov_lag"]) == (None, None)
    assert "too few transitions" in score.text(labels, "--state 1")
    assert "--lags" in score.text(labels, "--state 1 --lags 1,0", status=2)


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ({"s": list("ababab"), "k": list("pqpqpq")}, "--key k"),
        ({"s": list("bbbaaa"), "k": list("qqqppp"), "time": [3, 2, 1, 6, 4, 5]}, "--key k"),
        ({"s": list("aaabbb"), "time": [1, 2, 3, 1, 2, 3]}, ""),
        ({"s": list("aaabbb"), "time": [1, 2, 3, 51, 52, 53]}, ""),
        ({"s": [*"aaa", None, *"bbb"], "time": range(7), "x": [1, 5, 2, None, 3, 7, 4]}, ""),
    ],
    ids=["keys", "unsorted", "clock restarts", "pause", "empty row"],
)
def test_no_transition_joins_two_trajectories(score, table, flags):
    assert score(table, f"--state s {flags}")["transition_counts"] == [[2, 0], [0, 2]]


def test_a_long_table_is_joined_into_rows(score):
    table = {"time": np.arange(180) // 2, "tag": ["flow", "heat"] * 90, "value": NOISE.ravel()}
    result = score(table, "--regimes 1")
    assert (result["rows"], result["features"]) == (90, ["flow", "heat"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--state specis", "did you mean 'species'"),
        ("--state species,kind", "--state: there is no column 'kind'"),
        ("--truth kind", "--truth: there is no column 'kind'"),
        ("--ignore kind", "--ignore: there is no column 'kind'"),
        ("--regimes 5-2", "--regimes"),
        ("--regimes 1-99", "at most 30"),
        ("--lag 0", "--lag"),
    ],
)
def test_a_mistake_is_named(score, flags, message):
    assert message in score.text(IRIS, flags, status=2)


def test_labels_that_look_like_slips_are_pointed_out(score):
    result = score({"x": NOISE[0], "s": ["run", "idle"] * 2 + ["Run", "idle"]}, "--state s")
    assert any("'Run', 'run'" in note for note in result["notes"])


def test_more_than_a_thousand_states_are_refused(score):
    assert "limit is 1,000" in score.text({"s": range(1001)}, "--state s", status=2)


def test_regimes_found_in_a_table_sorted_by_class_are_no_trajectory(score):
    assert "transition_matrix" not in score(IRIS, "--method kmeans --regimes 3")


@pytest.mark.parametrize(
    "stamp", [lambda row: 1_700_000_000 + row, lambda row: f"2024-01-01T{row // 60:02}:{row % 60:02}:00Z"]
)
def test_a_row_whose_time_is_empty_counts(score, stamp):
    times = [stamp(row) if row % 10 else None for row in range(150)]
    result = score({"time": times} | IRIS, "--state species")
    assert (result["rows"], indices(result)) == (150, pytest.approx(BY_SPECIES))


def test_totals_without_a_time_are_no_row(score):
    table = "time,x,state\n1,0.5,a\n2,1.5,a\n3,4,b\n4,6,b\n,12,\n"
    assert score(table, "--state state")["rows"] == 4


def test_no_transition_is_counted_across_an_empty_row_of_a_keyed_trajectory(score):
    rows = ["1.5,a", "2.5,a", ",", "3.5,b", "4,b"]
    table = "unit,x,state\n" + "".join(f"{unit},{row}\n" for row in rows for unit in "uv")
    assert score(table, "--key unit --state state --lag 1")["transition_counts"] == [[2, 0], [0, 2]]


@pytest.mark.parametrize(
    ("after_header", "after_some"), [("", ";"), ("", " ;;"), (";;", ";;"), ("\0", "\0"), ("", " # checked")]
)
def test_junk_at_the_ends_of_lines_makes_no_new_labels(score, after_header, after_some):
    lines = (",".join(map(str, [*row, label])) for row, label in zip(VALUES, SPECIES, strict=True))
    rows = "".join(line + (after_some if at % 7 == 3 else "") + "\n" for at, line in enumerate(lines))
    result = score(f"a,b,c,d,species{after_header}\n{rows}", "--state species")
    assert [own["label"] for own in result["regimes"]] == ["0", "1", "2"]
    assert indices(result) == pytest.approx(BY_SPECIES)
