# Both presets on the generated rooms of ../sweep.yaml. It needs no dataset.
extends: ../sweep.yaml
name: best_procedural
search: null
seeds: [0, 1, 2]

variants:
  paper, few-shot: {recipe: gfs_vl}
  best, few-shot: {recipe: gfs_vl, preset: best}
  paper, any-shot: {}
  best, any-shot: {preset: best}
  paper, zero-shot: {recipe: semabc}
  best, zero-shot: {recipe: semabc, preset: best}
