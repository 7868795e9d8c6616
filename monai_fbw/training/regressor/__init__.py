"""Training, evaluating and applying the sweep regressor on a cohort with birth weights."""
