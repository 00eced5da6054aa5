# GFS-VL on ScanNet200 with five shots, as in the paper. The table files extend this one.
#   python -m orchestrator run experiments/gfs_vl/scannet200.yaml data.root=/data/scannet vlm.checkpoint=/data/sparseunet32_636.pth
# What it leaves unset is the paper's too, such as the mix of three blocks, unless `preset=best` is given.
# docs/reproducing-gfs-vl.md says where the data and the weights come from.
name: gfs_vl_scannet200
recipe: gfs_vl

data: {dataset: scannet200}
classes: gfs_vl
support: {shots: 5, seed: 10, lists: true}

vlm: {kind: regionplc}
labels: {teacher: online, tau: 0.6, delta: 0.9}

segmentor:
  voxel_size: 0.02
  backbone: {kind: ptv3}
pretrain:
  epochs: 800
  batch_size: 12
  groups: 4
  crop: 102400
  precision: float16
  mix3d: 0.8
  lovasz: 1
  optimiser: {rate: 0.006}  # AdamW in one cycle, with a weight decay of 0.05
  block_share: 0.1
finetune:
  epochs: 20
  batch_size: 12
  groups: 4
  crop: 102400
  precision: float16
  optimiser: {rate: 0.001}  # Adam at a constant rate
  backbone_share: 0.1

scoring: {passes: several, absent: zero}
