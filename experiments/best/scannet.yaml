# Both presets on 20 scans of nine ScanNet rooms, in which a fifth of the points have no label of any class.
extends: ../sweep.yaml
name: best_scannet
search: null
seeds: [0, 1, 2, 3, 4]

variants:
  paper: {}
  best: {preset: best}
