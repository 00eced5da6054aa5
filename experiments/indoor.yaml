# A template for your own rooms or buildings. Edit `data`, and then:
#   anyshot3d plan indoor.yaml
#   anyshot3d run indoor.yaml
# docs/folder.md describes it. Paths start from this file.
name: indoor

data:
  dataset: folder
  root: scans
  label_field: label        # or, for room.labels beside room.ply, label_file: .labels
  # Every value in your labels needs a line. `plan` lists those that have none.
  labels:
    0: ignore               # not looked at
    1: other                # none of your classes
    2: floor
    3: wall
  # test: [wing_b]          # files, folders or patterns. By default 15% is taken, and 15% for tune

# A class from a few examples: objects cut out in a viewer, or scans with a mask.
# support:
#   examples:
#     fire extinguisher: [examples/one.ply, examples/two.ply]

# The inputs and the voxel, tile and crop sizes are proposed from the scans, unless they are set.
# The network and its training are sized for a CPU and a few dozen rooms. With a GPU, leave `backbone` out.
segmentor:
  # voxel_size: 0.05
  # inputs: [colour, normal, above_ground]
  backbone:
    kind: spunet
    stem: 16
    stem_kernel: 3
    widths: [32, 48, 64, 48, 32, 32]
    depths: [1, 1, 1, 1, 1, 1]
    norm_momentum: 0.05
pretrain:
  epochs: 90
  batch_size: 2
  crop: 6000
  augment: &light {dropout: 0, rotate: 0, jitter: 0, elastic: 0, contrast: 0, colour_noise: 2}
finetune:
  epochs: 60
  batch_size: 2
  crop: 6000
  augment: *light
  optimiser: {rate: 0.02, schedule: one_cycle}
  backbone_share: 0.3
