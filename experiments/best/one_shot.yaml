# Few-shot learning with K = 1. `paper` has the values that tuning.yaml chose.
extends: folds.yaml
name: best_one_shot
recipe: gfs_vl
classes: {zero_shot: []}
support: {shots: 1}

variants:
  paper: {labels.delta: 0.7}
  best: {preset: best}
  VLM alone: {recipe: vlm_alone}
