# 1,000 trials over 250 fine-tunes, of steps that only wait.
name: scale
recipe: {kind: "benchmarks.stand_ins:Timed", finetune_seconds: 180}
data: {dataset: procedural, train: 14}
classes:
  base: [floor, ceiling, wall, chair]
  few_shot: [table, bookcase]
  zero_shot: [door, window]
# These only set the estimates by which steps are ranked, at about those of sweep_scannet200.yaml.
pretrain: {epochs: 1}
vlm: {training: {epochs: 1}}
finetune: {epochs: 1500}
search:
  space:
    labels.tau: {grid: [0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65, 0.7, 0.75]}
    labels.delta: {grid: [0.5, 0.52, 0.54, 0.56, 0.58, 0.6, 0.62, 0.64, 0.66, 0.68, 0.7, 0.72, 0.74, 0.76, 0.78, 0.8,
                          0.82, 0.84, 0.86, 0.88, 0.9, 0.92, 0.94, 0.96, 0.98]}
    heads.lambda: {grid: [0.3, 0.7]}
    calibration.beta: {grid: [1.2, 4]}
