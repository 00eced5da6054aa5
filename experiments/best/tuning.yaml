# Gives `paper` its own learning rate, τ and δ, by changing one at a time from those of ../sweep.yaml.
# Run it again with support.shots=1.
extends: folds.yaml
name: best_tuning
recipe: gfs_vl
classes: {zero_shot: []}

variants:
  rate 0.02, tau 0.98, delta 0.85: {}
  rate 0.01: {finetune.optimiser.rate: 0.01}
  rate 0.04: {finetune.optimiser.rate: 0.04}
  tau 0.9: {labels.tau: 0.9}
  delta 0.7: {labels.delta: 0.7}
  delta 0.95: {labels.delta: 0.95}
  delta 0.55: {labels.delta: 0.55}
