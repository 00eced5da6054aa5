# Few-shot learning with gaps in the base labels, a weak VLM, and none.
extends: folds.yaml
name: best_safety
recipe: gfs_vl
classes: {zero_shot: []}

variants:
  paper, 30% erased: {erase: 0.3}
  best, 30% erased: {erase: 0.3, preset: best}
  paper, two-room VLM: {data.vlm: &two [Area_6/office_1, Area_6/office_2]}
  best, two-room VLM: {data.vlm: *two, preset: best}
  paper, no VLM: {vlm: null}
  best, no VLM: {vlm: null, preset: best}
