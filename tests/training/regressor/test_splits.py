import pytest

from monai_fbw.data.exam_grouping import ExamInput
from monai_fbw.errors import InputError, UsageError
from monai_fbw.training.regressor.manifest import CohortExam
from monai_fbw.training.regressor.splits import split_cohort


def create_exams(pregnancy_count):
    """One exam per pregnancy, and a second one for half of them."""
    indices = range(pregnancy_count * 3 // 2)
    return [CohortExam(ExamInput(str(i), ()), f"p{i % pregnancy_count}", 3000, {}, False, ()) for i in indices]


def get_pregnancies(exams):
    return {exam.pregnancy for exam in exams}


@pytest.mark.parametrize(
    ("pregnancy_count", "calibration_fraction", "expected_counts"),
    [(3, 0.1, [1, 0, 1, 1]), (100, 0.1, [70, 0, 10, 20]), (200, 0.1, [120, 20, 20, 40]), (200, 0, [140, 0, 20, 40])],
)
def test_split_cohort_partitions_pregnancies(pregnancy_count, calibration_fraction, expected_counts):
    exams = create_exams(pregnancy_count)
    splits = split_cohort(exams, calibration_fraction=calibration_fraction)
    assert [len(get_pregnancies(split)) for split in splits.values()] == expected_counts
    assert sum(map(len, splits.values())) == len(exams)


def test_split_cohort_depends_on_seed_and_not_on_row_order():
    exams = create_exams(50)
    assert split_cohort(exams[::-1]) == split_cohort(exams) != split_cohort(exams, seed=1)


@pytest.mark.parametrize(("pregnancy_count", "folds"), [(4, 2), (5, 5), (23, 5), (250, 10)])
def test_folds_hold_out_each_pregnancy_once(pregnancy_count, folds):
    exams, tested_ids = create_exams(pregnancy_count), []
    for fold in range(folds):
        splits = split_cohort(exams, folds=folds, fold=fold)
        assert sum(len(get_pregnancies(split)) for split in splits.values()) == pregnancy_count
        assert all(splits[name] for name in ("training", "validation", "test"))
        tested_ids += [exam.input.id for exam in splits["test"]]
    assert sorted(tested_ids) == sorted(exam.input.id for exam in exams)


@pytest.mark.parametrize(("folds", "fold"), [(5, None), (None, 0), (5, 5), (5, -1), (1, 0)])
def test_split_cohort_refuses_invalid_fold(folds, fold):
    with pytest.raises(UsageError, match="fold"):
        split_cohort(create_exams(20), folds=folds, fold=fold)


def test_split_cohort_refuses_more_folds_than_pregnancies():
    with pytest.raises(InputError, match="at least 10"):
        split_cohort(create_exams(8), folds=10, fold=0)
