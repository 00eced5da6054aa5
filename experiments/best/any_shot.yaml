# Three classes from five shots, and two from their names. `best` has the VLM teach those two, and `paper` does not.
extends: folds.yaml
name: best_any_shot

variants:
  paper: {labels.delta: 0.7, calibration.beta: 0}
  best: {preset: best}
  VLM alone: {recipe: vlm_alone, labels.distil: true}
