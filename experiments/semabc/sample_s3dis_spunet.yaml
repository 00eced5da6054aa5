# SemABC on the small SpUNet and the rooms of ../s3dis.yaml, with beam and column unseen, sized for two cores:
#   python -m orchestrator run experiments/semabc/sample_s3dis_spunet.yaml data.root=/data/s3dis text.table=/data/words.npz
extends: ../s3dis.yaml
name: semabc_sample_s3dis_spunet
recipe: semabc
search: null
classes:
  base: [ceiling, floor, wall, door, chair, bookcase, clutter, table, window, board]
  few_shot: []

# Chosen on the tune rooms. Beams and columns are found far more often from geometry than with colour.
segmentor: {inputs: [normal, height]}
pretrain: {epochs: 45}
generator: {steps: 200, optimiser: {rate: 0.001}}
heads: {steps: 150, fusion_width: 16, unseen_weight: 150}
calibration: {beta: 1.2}

variants:
  SemABC: {}
  Random name vectors: {text.random: true}
  Seen only: {recipe: seen_only}
