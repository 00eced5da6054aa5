# Our backbone and our calibrator, each against the built-in one. It is sized to try them out, and not to rank them.
name: ablation
recipe: semabc
data: {dataset: "mylab.dataset:Archives", root: ~/rooms}
classes:
  base: [floor, ceiling, wall, chair, table, bookcase]
  zero_shot: [door, window]

segmentor:
  voxel_size: 0.2
  backbone: {kind: "mylab.backbone:Pooled", width: 16}
calibration: {kind: "mylab.calibrator:Geometric"}
pretrain: {epochs: 10, batch_size: 2, crop: 1000, optimiser: {rate: 0.03}}
encode: {rows: 3000}
generator: {steps: 30, rows: 32, noise: 16, hidden: 32, optimiser: {rate: 0.01}}
heads: {steps: 40, rows: 128, fusion_width: 16, optimiser: {rate: 0.07}, fusion_optimiser: {rate: 0.05}}

# Each variant searches those of the axes that it has.
search:
  space:
    calibration.weight: {grid: [0.2, 0.8]}
    calibration.beta: {grid: [1.2, 8]}
seeds: [0, 1]
variants:
  ours: {}
  adaptive calibration: {calibration: adaptive}
  SpUNet:
    segmentor.backbone: {kind: spunet, stem: 8, stem_kernel: 3, widths: [16, 16], depths: [1, 1], norm_momentum: 0.3}
