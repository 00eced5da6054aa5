# Gives `paper` its own β, ρ and λ for any_shot.yaml. tuning_zero_shot.yaml does so for zero_shot.yaml.
extends: folds.yaml
name: best_tuning_names
labels: {delta: 0.7}

variants:
  beta 0: {calibration.beta: 0}
  beta 1.2: {calibration.beta: 1.2}
  beta 4: {calibration.beta: 4}
  beta 12: {calibration.beta: 12}
  beta 4, rho 0.5: {calibration: {beta: 4, rho: 0.5}}
  beta 12, rho 0.5: {calibration: {beta: 12, rho: 0.5}}
  beta 4, rho 2: {calibration: {beta: 4, rho: 2}}
  beta 1.2, lambda 0.3: {calibration.beta: 1.2, heads.lambda: 0.3}
  beta 4, lambda 0.3: {calibration.beta: 4, heads.lambda: 0.3}
  beta 12, lambda 0.3: {calibration.beta: 12, heads.lambda: 0.3}
