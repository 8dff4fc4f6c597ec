import re
from pathlib import Path

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.spatial.distance import jensenshannon

from tests.support.measuring import Measurer

TABLE = "people,region,budget\n950,North,10.5\n49,South,200\n1,East,30\n"
FLAGS = "--population people --resource budget"


@pytest.fixture
def balance(tmp_path, capsys):
    return Measurer("balance", tmp_path, capsys)


def test_each_group_has_its_shares_surplus_and_gradient(balance):
    result = balance(TABLE, FLAGS)
    assert result["bsi"] == pytest.approx(1 - jensenshannon([950, 49, 1], [10.5, 200, 30], base=2) ** 2)
    slope = (balance(TABLE.replace("10.5", "10.5001"), FLAGS)["bsi"] - result["bsi"]) / 1e-4
    expected = {"population_share": 0.95, "resource_share": 10.5 / 240.5, "surplus": 10.5 / 240.5 - 0.95}
    assert result["groups"][0].pop("group") == "North"
    assert result["groups"][0] == pytest.approx({"gradient": slope} | expected, rel=1e-4)


@pytest.mark.parametrize(
    ("table", "flags", "names"),
    [
        ("people,budget\n1,2\n3,4\n", "", ["1", "2"]),
        ("zip,people,budget\n01,1,2\n07,3,4\n", "", ["01", "07"]),
        ("a,b,people,budget\nx,p,1,2\ny,q,3,4\n", "--group B", ["p", "q"]),
        (TABLE + "1000,Total,240.5\n", "", ["North", "South", "East"]),
    ],
)
def test_groups_are_named(balance, table, flags, names):
    assert [own["group"] for own in balance(table, f"{FLAGS} {flags}")["groups"]] == names


def test_a_group_that_gets_nothing_has_no_finite_gradient(balance):
    result = balance(TABLE + "5,West,0\n0,Sea,0\n", FLAGS)
    assert [own["gradient"] is None for own in result["groups"]] == [False, False, False, True, False]
    assert "West" in result["notes"][-1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE + "5,West,-1\n", "'West' has a negative amount in 'budget'"),
        (TABLE + ",West,1\n", "'West' has no number in 'people'"),
        (TABLE + "5,West,lots\n", "'West' has no number in 'budget'"),
        ("people,budget\n1,0\n2,0\n", "'budget' add up to 0"),
        (TABLE.replace("budget", "budgets"), "did you mean 'budgets'"),
        ("people,budget\n", "no rows"),
    ],
)
def test_amounts_that_have_no_shares_are_refused(balance, table, message):
    assert message in balance.text(table, FLAGS, status=2)


def test_the_manuals_regulariser_trades_profit_for_balance(capsys):
    page = (Path(__file__).parents[3] / "docs" / "measures.md").read_text()
    code, printed = re.search(r"```python\n(.*?)```\s+```\n(.*?)```", page, re.DOTALL).groups()
    example = {}
    exec(code, example)
    assert capsys.readouterr().out == printed
    loss = example["loss"]
    assert check_grad(lambda x: loss(x, 2)[0], lambda x: loss(x, 2)[1], np.array([0.2, 0.3, 0.5])) < 1e-5
