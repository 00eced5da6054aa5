# The rows of Table 1 on 29 rooms of S3DIS Area 6, with a narrow ConvPoint, sized for two cores:
#   python -m orchestrator run experiments/semabc/sample_s3dis.yaml data.root=/data/s3dis text.table=/data/words.npz
# Its settings were chosen on the tune rooms, and its scores cannot be compared with the paper's.
name: semabc_sample_s3dis
recipe: semabc

data:
  dataset: s3dis
  train: [Area_6/copyRoom_1, Area_6/hallway_3, Area_6/office_1, Area_6/office_2, Area_6/office_3, Area_6/office_6,
          Area_6/office_11, Area_6/office_13, Area_6/office_16, Area_6/office_18, Area_6/office_19, Area_6/office_20,
          Area_6/office_22, Area_6/office_23, Area_6/office_24, Area_6/office_27, Area_6/office_29, Area_6/office_30,
          Area_6/office_31, Area_6/office_35, Area_6/office_37]
  tune: [Area_6/office_4, Area_6/office_21, Area_6/office_25, Area_6/office_36]
  test: [Area_6/office_5, Area_6/office_15, Area_6/office_28, Area_6/office_34]
classes: semabc

segmentor:
  voxel_size: 0.1
  inputs: [normal, height]
  backbone: {kind: convpoint, widths: [16, 32, 32, 48, 48], strides: [4, 2, 4, 4], neighbours: [16, 16, 16, 16, 8],
             decoder_neighbours: [8, 8, 8, 4]}
pretrain:
  epochs: 50
  batch_size: 4
  region: {shape: pillar, size: 3}
  crop: 2500
  augment: {dropout: 0, rotate: 0, jitter: 0, elastic: 0, contrast: 0, colour_noise: 2}
  optimiser: {rate: 0.01}
# Trained for longer, it fits the seen classes better and imagines the unseen ones worse.
generator: {steps: 100, optimiser: {rate: 0.001}}
heads:
  steps: 150
  rows: 1024
  fusion_width: 16
  context: scene
  synthetic_seen: true
  unseen_weight: 150
  fusion_unseen_weight: 50
  optimiser: {rate: 0.07}
  fusion_optimiser: {rate: 0.02}

variants:
  SemABC: {}
  SemABC with random name vectors: {text.random: true}
  SV-Seg: {recipe: sv_seg}
  SV-Seg tuned: {recipe: {kind: sv_seg, bias: tuned}}
  3DGenZ: {recipe: 3dgenz}
  3DGenZ tuned: {recipe: {kind: 3dgenz, bias: tuned}}
  DeViSe-3DSeg: {recipe: {kind: devise, training: &short {steps: 400, rows: 512}}}
  DeViSe-3DSeg tuned: {recipe: {kind: devise, training: *short, bias: tuned}}
  ZSLPC-Seg: {recipe: {kind: zslpc, training: *short}}
  ZSLPC-Seg tuned: {recipe: {kind: zslpc, training: *short, bias: tuned}}
  Seen only: {recipe: seen_only}
  Unseen for the head only: {recipe: {kind: real_head, training: {steps: 1500, rows: 512, optimiser: {rate: 0.07}}}}
  Full supervision: {recipe: all_labels}
