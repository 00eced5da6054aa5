# Every step of the main recipe, in a few seconds.
name: tiny
data: {dataset: procedural, train: 6, tune: 2, test: 2, vlm: 3, points: 6000}
classes:
  base: [floor, ceiling, wall, chair]
  few_shot: [table, bookcase]
  zero_shot: [door, window]
support: {shots: 2, min_points: 20}
segmentor: &tiny
  voxel_size: 0.2
  backbone: {stem: 8, stem_kernel: 3, widths: [16, 16], depths: [1, 1], norm_momentum: 0.3}
vlm:
  network: *tiny
  adapter: 32
  training: {epochs: 25, batch_size: 2, crop: 1200, optimiser: {rate: 0.02}}
labels: {tau: 0.5, delta: 0.9}
pretrain: {epochs: 6, batch_size: 2, crop: 1000, optimiser: {rate: 0.03}}
finetune: {epochs: 4, batch_size: 2, crop: 1000, optimiser: {rate: 0.03, schedule: one_cycle}}
encode: {rows: 3000}
generator: {steps: 30, rows: 32, noise: 16, hidden: 32, optimiser: {rate: 0.01}}
heads: {steps: 40, rows: 128, fusion_width: 16, optimiser: {rate: 0.07}, fusion_optimiser: {rate: 0.05}}
resources: {workers: 1}  # each further one loads torch three times
search:
  space:
    labels.delta: {grid: [0.6, 0.9]}
    heads.lambda: {grid: [0.3, 0.7]}
    calibration.beta: {grid: [1.2, 8]}
