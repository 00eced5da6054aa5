# The rows of Table 1 on 20 ScanNet scans, with a narrow FKAConv, sized for two cores:
#   python -m orchestrator run experiments/semabc/sample_scannet.yaml data.root=/data/scannet text.table=/data/words.npz
extends: sample_s3dis.yaml
name: semabc_sample_scannet

data:
  dataset: scannet
  train: [train]
  tune: [val/scene0002_00, val/scene0002_01]
  test: [val/scene0000_00, val/scene0000_01, val/scene0000_02, val/scene0005_00, val/scene0005_01]
segmentor:
  backbone: {kind: fkaconv, widths: [32, 48, 64, 96]}
pretrain: {epochs: 300, balance: 0.5, augment: {rotate: 1, tilt: 0}}
generator: {steps: 1000, optimiser: {rate: 0.002}}
