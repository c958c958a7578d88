import math

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from custom.evaluation.grades import class_scores, majority_scores
from custom.knn.bank import scan_grade
from custom.knn.tsne import tsne
from custom.knn.vote import vote


def test_the_vote_equals_a_slow_loop_that_skips_the_own_patient():
    torch.manual_seed(0)
    queries, bank, grades = normalize(torch.randn(300, 6)), normalize(torch.randn(40, 6)), torch.randint(4, (40,))
    patients = np.arange(300) % 3, np.arange(40) % 3
    expected = []
    for query, patient in zip(queries, patients[0], strict=True):
        others = [(float(query @ bank[j]), int(grades[j])) for j in range(40) if patients[1][j] != patient]
        totals = [0.0] * 4
        for cosine, grade in sorted(others)[-7:]:
            totals[grade] += math.exp(cosine / 0.07)
        expected.append(totals.index(max(totals)))
    assert vote(queries, bank, grades, 7, 0.07, patients).tolist() == expected
    assert vote(queries, bank, grades, 7, 0.07).tolist() != expected


def test_scores_count_a_grade_that_is_never_predicted():
    scores = class_scores(np.array([0, 0, 0, 1, 1, 3]), np.array([0, 0, 1, 1, 1, 1]))
    assert scores["accuracy"] == pytest.approx(4 / 6)
    assert scores["precision"] == pytest.approx((1 + 2 / 4 + 0) / 3)
    assert scores["recall"] == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert scores["f1"] == pytest.approx((4 / 5 + 4 / 6 + 0) / 3)
    assert scores["confusion"][3] == [0, 1, 0, 0]


def test_the_majority_class_comes_from_the_training_slices():
    assert majority_scores(np.array([2, 2, 0]), np.array([0, 0, 0, 2]))["accuracy"] == 0.25


def test_the_grade_of_a_scan():
    assert scan_grade(np.array([0] * 19 + [3])) == "none"
    assert scan_grade(np.array([0] * 17 + [1, 2, 3])) == "moderate"


def test_tsne_keeps_clusters_apart():
    torch.manual_seed(0)
    cluster = torch.arange(90) % 3
    points = tsne(normalize(torch.eye(20)[cluster] + 0.1 * torch.randn(90, 20)))
    nearest = torch.cdist(points, points).fill_diagonal_(torch.inf).topk(5, largest=False).indices
    assert (cluster[nearest] == cluster[:, None]).all()
