# The test rooms of ../s3dis.yaml, with every setting as the cross-validation chose it.
# For zero-shot learning, run zero_shot.yaml with data.folds=null 'seeds=[0, 1, 2]'.
extends: ../s3dis.yaml
name: best_test_rooms
search: null
seeds: [0, 1, 2]

variants:
  paper, K = 5: {recipe: gfs_vl, labels.delta: 0.55}
  best, K = 5: {recipe: gfs_vl, preset: best}
  paper, K = 1: {recipe: gfs_vl, support.shots: 1, labels.delta: 0.7}
  best, K = 1: {recipe: gfs_vl, support.shots: 1, preset: best}
  VLM alone: {recipe: vlm_alone}
  paper, any-shot: {labels.delta: 0.7, calibration.beta: 0}
  best, any-shot: {preset: best}
  VLM alone, any-shot: {recipe: vlm_alone, labels.distil: true}
