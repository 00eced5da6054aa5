# The rows of tuning_names.yaml, for SemABC alone. It also needs `text.table`.
extends: [tuning_names.yaml, ../semabc/sample_s3dis_spunet.yaml]
name: best_tuning_zero_shot
