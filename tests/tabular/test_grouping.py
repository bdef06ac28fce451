import numpy as np
import polars as pl
import pytest

from nearnet import TableClassifier, TableRegressor

RANDOM = np.random.default_rng(0)
OWNER = RANDOM.permutation(600) // 10
NOISE = {f"x{place}": RANDOM.normal(size=600) for place in range(3)}
OWN_LABEL, OWN_TRAIT = RANDOM.integers(2, size=60)[OWNER], RANDOM.normal(size=(3, 60))[:, OWNER]
LEANING = (RANDOM.random(600) < np.linspace(0.1, 0.9, 60)[OWNER]).astype(int)
CODES = [f"P-{one}" for one in OWNER]


def read(columns, y, estimator=TableClassifier, **parameters):
    return estimator(**parameters).read(pl.DataFrame(columns), y)


@pytest.mark.parametrize(
    ("name", "values"),
    [("patient_id", OWNER), ("PatientID", CODES), ("patient", CODES), ("subject#", OWNER)],
)
def test_an_identifier_whose_rows_share_a_label_groups_them_and_is_no_feature(name, values):
    table = read(NOISE | {name: values}, OWN_LABEL)
    assert (table.grouped_by, table.schema.dropped) == ((name,), {name: "groups the rows"})
    assert (table.typed.numbers.shape, table.typed.codes.shape) == ((600, 3), (600, 0))
    assert len(set(zip(table.groups, OWNER, strict=True))) == table.groups.max() + 1 == 60


def test_a_shop_stays_a_feature_though_it_sways_the_target():
    assert "store_id" in read(NOISE | {"store_id": OWNER}, LEANING).schema.features
    sales = 3 * OWN_TRAIT[0] + NOISE["x0"]
    assert read(NOISE | {"store_id": OWNER}, sales, TableRegressor).groups is None
    assert read(NOISE | {"subject": OWNER}, sales, TableRegressor).grouped_by == ("subject",)


def test_a_column_of_no_telling_name_groups_only_rows_that_are_alike_all_round():
    assert read(NOISE | {"v": CODES}, OWN_LABEL).groups is None
    traits = {
        name: noise / 9 + own for (name, noise), own in zip(NOISE.items(), OWN_TRAIT, strict=True)
    }
    assert read(traits | {"v": CODES}, OWN_LABEL).grouped_by == ("v",)


@pytest.mark.parametrize("choice", [{"find_groups": False}, {"keep": "patient_id"}])
def test_the_user_has_the_last_word(choice):
    table = read(NOISE | {"patient_id": OWNER}, OWN_LABEL, **choice)
    assert (table.groups, table.schema.features[-1]) == (None, "patient_id")


def test_nested_identifiers_are_joined_and_crossed_ones_are_not():
    order = RANDOM.permutation(600) // 2
    columns = {"order_id": order, "customer_id": order // 2, "item_id": np.arange(600) % 100}
    table = read(NOISE | columns, RANDOM.integers(2, size=150)[order // 2])
    assert (set(table.grouped_by), table.groups.max() + 1) == ({"order_id", "customer_id"}, 150)


def test_a_placeholder_is_no_group():
    ids = [f"C{row // 2}" if row % 6 < 4 else "unknown-person" for row in range(600)]
    assert np.bincount(read(NOISE | {"customer_id": ids}, LEANING).groups).max() == 2


def test_order_is_found_in_runs_and_in_drift_but_not_in_sorting():
    by_owner = np.argsort(OWNER)
    assert read(NOISE, OWN_LABEL).times is None
    assert read(NOISE, OWN_LABEL[by_owner]).times is not None
    assert read(NOISE, OWN_TRAIT[0, by_owner], TableRegressor).times is not None
    assert read(NOISE | {"x0": NOISE["x0"] + np.arange(600) / 100}, LEANING).times is not None
    assert read(NOISE, np.sort(LEANING)).times is None
    assert read(NOISE, np.sort(NOISE["x0"])[::-1], TableRegressor).times is None
    assert read(NOISE | {"store_id": OWNER[by_owner]}, LEANING[by_owner]).times is None
    assert read(NOISE | {"patient_id": OWNER[by_owner]}, OWN_LABEL[by_owner]).times is None


def test_a_fit_to_ordered_rows_is_not_fooled_by_those_next_to_each():
    by_owner = np.argsort(OWNER)
    X = (OWN_TRAIT.T + NOISE["x0"][:, np.newaxis] / 100)[by_owner]
    assert TableClassifier("knn").fit(X, OWN_LABEL[by_owner]).fitted_.tuning.k_score[0] < 0.7


def test_a_number_that_marks_near_duplicates_groups_them_and_stays_a_feature():
    owner = np.arange(600) % 200
    traits = {name: noise[owner] + noise / 99 for name, noise in NOISE.items()}
    codes = RANDOM.integers(10**5, 10**6, 200)[owner]
    table = read(traits | {"ref": codes}, LEANING[owner])
    assert (table.grouped_by, table.schema.features[-1]) == (("ref",), "ref")
    assert read(traits | {"ref": codes}, codes > 500_000).groups is None
    assert (
        read({name: noise[owner] for name, noise in NOISE.items()}, LEANING[owner]).groups is None
    )


@pytest.mark.parametrize(("name", "is_time"), [("Age", False), ("step", True), ("x9", True)])
def test_a_table_that_is_sorted_by_a_feature_has_no_order_unless_that_may_be_time(name, is_time):
    by_owner = np.argsort(OWNER)
    table = read(NOISE | {name: 80 - OWNER[by_owner]}, LEANING[by_owner])
    assert (table.times is not None) == is_time
