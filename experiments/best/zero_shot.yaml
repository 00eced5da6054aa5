# Inductive zero-shot learning: no VLM, and no point of a beam or a column in training. It also needs `text.table`.
extends: ../semabc/sample_s3dis_spunet.yaml
name: best_zero_shot
data: {folds: 5}
seeds: [0, 1, 2, 3, 4]

variants:
  SemABC: {calibration.beta: 0}
  best: {preset: best}
  best, random name vectors: {preset: best, text.random: true}
  best, no novelty: {preset: best, novelty: null}
