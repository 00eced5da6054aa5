# A template for your own surveys: aerial, mobile or from a tripod. Edit `data`, and then:
#   anyshot3d plan outdoor.yaml
#   anyshot3d run outdoor.yaml
# docs/folder.md describes it. Paths start from this file.
name: outdoor

data:
  dataset: folder
  root: scans
  label_field: classification
  # These are ASPRS's codes. Every value in your labels needs a line, and `plan` lists those that have none.
  labels:
    0: ignore               # never classified, so not looked at
    1: other                # none of your classes
    2: ground
    3: vegetation
    4: vegetation
    5: vegetation
    6: building
    7: ignore               # low noise
    18: ignore              # high noise
  split_by: area            # tiles of ground, so that overlapping scans never put one place in two splits
  # units: us-ft            # for files that declare none

# A class from a few examples: objects cut out in a viewer, or scans with a mask.
# support:
#   examples:
#     lamp post: [examples/one.las, examples/two.las]

# The inputs and the voxel, tile and crop sizes are proposed from the scans, unless they are set.
# The network and its training are sized for a CPU and a few hundred tiles. With a GPU, leave `backbone` out.
segmentor:
  # voxel_size: 0.2
  # inputs: [intensity, normal, above_ground]       # or colour, or [one] for the geometry alone
  backbone:
    kind: spunet
    stem: 16
    stem_kernel: 3
    widths: [32, 48, 64, 48, 32, 32]
    depths: [1, 1, 1, 1, 1, 1]
    norm_momentum: 0.05
pretrain:
  epochs: 20
  batch_size: 4
  crop: 6000
  balance: 0.5              # the ground would drown the small classes
  augment: &light {dropout: 0, rotate: 0, jitter: 0, elastic: 0, contrast: 0, colour_noise: 2}
finetune:
  epochs: 10
  batch_size: 4
  crop: 6000
  augment: *light
  optimiser: {rate: 0.02, schedule: one_cycle}
  backbone_share: 0.3
