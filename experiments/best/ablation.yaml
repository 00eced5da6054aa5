# `best` with one idea taken out, at K = 1, where the teacher has least to go by.
extends: folds.yaml
name: best_ablation
recipe: gfs_vl
preset: best
classes: {zero_shot: []}
support: {shots: 1}

variants:
  best: {}
  GFS-VL's teacher: {labels.probe: null}
  No evidence from missing labels: {labels.probe.missing: false}
  No smoothing: {labels.probe.smoothing: 0}
  No check against the shots: {labels.probe.check: false}
  No rounds: {labels.probe.rounds: 0}
  The papers' optimisers: {pretrain.optimiser.method: adamw, finetune.optimiser.method: adam}
  Plain cross-entropy: {finetune.loss: {balance: 0, lovasz: 0}}
  No VLM: {vlm: null}
  No VLM, and no rounds: {vlm: null, labels.probe.rounds: 0}
