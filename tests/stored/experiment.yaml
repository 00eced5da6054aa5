# Every kind of step of the main recipe, as small as still tells some classes apart.
extends: ../tiny.yaml
name: kept
data: {train: 1, tune: 1, test: 1, vlm: 1, points: 1000, seed: 1}
classes:
  base: [floor, ceiling, wall]
  few_shot: [table]
  zero_shot: [door]
support: {shots: 1, min_points: 3}
segmentor: &least
  voxel_size: 0.4
  inputs: [colour, height]
  backbone: {stem: 4, widths: [4, 6]}
vlm: {network: *least, adapter: 4}
finetune: {epochs: 20}
pretrain: {epochs: 60}
encode: {rows: 300, class_floor: 8}
generator: {noise: 4, hidden: 4}
heads: {fusion_width: 4, lambda: 0.7}
labels: {delta: 0.9}
