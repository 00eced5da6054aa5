# Few-shot learning with K = 5. `paper` has the values that tuning.yaml chose.
extends: folds.yaml
name: best_five_shots
recipe: gfs_vl
classes: {zero_shot: []}

variants:
  paper: {labels.delta: 0.55}
  best: {preset: best}
  VLM alone: {recipe: vlm_alone}
  Fully supervised: {recipe: fully_supervised}
  Fully supervised, trained as best: {recipe: fully_supervised, preset: best}
