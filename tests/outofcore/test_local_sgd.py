from collections import Counter
from functools import partial
from itertools import islice

import numpy as np
from sklearn.datasets import make_classification

from nearnet import nn
from nearnet.base.workers import HERE, Workers
from nearnet.outofcore.local_sgd import RoundPlan, train_in_rounds

X, Y = make_classification(
    12_000, 8, n_informative=6, n_classes=6, class_sep=1.5, flip_y=0, random_state=0
)
BY_CLASS = np.argsort(Y[:10_000], kind="stable")


def read(order, spans):
    rows = order[np.concatenate(spans).astype(int)]
    return X[rows], Y[rows]


def network(steps):
    layers = [nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 6)]
    optimizer = nn.Adam(0.02, schedule=nn.CosineDecay(steps))
    return nn.Model(layers, optimizer=optimizer, random_state=0, dtype=np.float32)


def trained(workers, replicas, rounds):
    plan = RoundPlan(
        (range(10_000),), batch_size=50, buffer_rows=1000, buffers=4, replicas=replicas
    )
    model = network(rounds * plan.steps_per_round)
    list(islice(train_in_rounds([model], [plan], partial(read, BY_CLASS), workers), rounds))
    return model


def test_buffers_are_of_one_size_and_take_each_row_in_turn():
    rows = range(3, 701), range(900, 1202)
    buffers = list(
        islice(RoundPlan(rows, 10, buffer_rows=400).shuffled_buffers(np.random.default_rng(0)), 5)
    )
    assert [sum(map(len, buffer)) for buffer in buffers] == [400] * 5
    taken = Counter(row for buffer in buffers for span in buffer for row in span)
    assert taken == {row: 2 for span in rows for row in span}


def test_averaged_replicas_on_sorted_rows_learn_as_well_as_one_machine():
    alone = network(4000)
    alone.fit(X[:10_000], Y[:10_000], 20, batch_size=50)
    models = alone, trained(HERE, replicas=3, rounds=30)
    one_machine, rounds = (nn.accuracy(one.logits(X[10_000:]), Y[10_000:]) for one in models)
    assert rounds > max(0.85, one_machine - 0.01)


def test_tasks_may_run_twice_and_in_any_order():
    def careless_map(task, items):
        return [(task(item), task(item))[1] for item in items[::-1]][::-1]

    careless, careful = (trained(workers, 2, 3) for workers in (Workers(careless_map), HERE))
    assert np.array_equal(careless.weights, careful.weights)
