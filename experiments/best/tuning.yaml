# Gives `paper` its own learning rate, τ and δ: first the rate, and then the thresholds at the best rate.
# Run it again with support.shots=1.
extends: folds.yaml
name: best_tuning
recipe: gfs_vl
classes: {zero_shot: []}

variants:
  rate 0.02: {}
  rate 0.01: {finetune.optimiser.rate: 0.01}
  rate 0.04: {finetune.optimiser.rate: 0.04}
