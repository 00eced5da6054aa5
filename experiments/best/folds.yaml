# What the comparisons in this folder share: the train and tune rooms of ../s3dis.yaml in five folds, one for each seed.
# The test rooms are not read. docs/best.md has the results. Each file is run as:
#   python -m orchestrator run experiments/best/five_shots.yaml data.root=/data/s3dis
extends: ../s3dis.yaml
search: null
data: {folds: 5}
seeds: [0, 1, 2, 3, 4]
