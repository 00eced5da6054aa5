# Both presets on 20 scans of nine ScanNet rooms, where a fifth of the points are of no listed class.
# The VLM's two rooms have no bed.
extends: ../sweep.yaml
name: best_scannet
search: null
seeds: [0, 1, 2, 3, 4]

data:
  dataset: scannet
  vlm: [val/scene0002_00, val/scene0002_01, train/scene0004_00]
  train: [train/scene0001_00, train/scene0001_01, train/scene0003_00, train/scene0003_01, train/scene0003_02,
          train/scene0006_00, train/scene0006_01, train/scene0006_02, train/scene0007_00, train/scene0009_00,
          train/scene0009_01, train/scene0009_02]
  test: [val/scene0000_00, val/scene0000_01, val/scene0000_02, val/scene0005_00, val/scene0005_01]
classes:
  base: [wall, floor, cabinet, door, curtain, refrigerator]
  few_shot: [chair, table, bed]
  zero_shot: [sofa, window]
support: {shots: 2}

variants:
  paper, few-shot: {recipe: gfs_vl}
  best, few-shot: {recipe: gfs_vl, preset: best}
  paper, any-shot: {}
  best, any-shot: {preset: best}
  paper, zero-shot: {recipe: semabc}
  best, zero-shot: {recipe: semabc, preset: best}
