# On evaluate.yaml: always the training split's mean weight.
name: mean
method: mean
