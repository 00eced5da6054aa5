# A cluster that stays up for `ray job submit`. Needs KubeRay 1.6 or later, shared.yaml and the Secret anyshot3d-env.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: anyshot3d
spec:
  rayVersion: "2.61.0"
  # The operator draws a token, and keeps it in a Secret named after the cluster.
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams: {num-cpus: "0", num-gpus: "0"}
    template:
      metadata: {labels: {app: anyshot3d}}
      spec:
        securityContext: &user {runAsNonRoot: true, fsGroup: 1000, fsGroupChangePolicy: OnRootMismatch}
        containers:
          - name: head
            image: &image anyshot3d:0.1.0  # as you pushed it
            resources: {limits: {cpu: "4", memory: 32Gi}}
            env: &env
              - {name: ANYSHOT3D_WORKDIR, value: /work}
              # The driver downloads the text encoder, and the workers read it.
              - {name: HF_HOME, value: /work/huggingface}
              # Named, so that no pod starts without it.
              - name: MLFLOW_TRACKING_URI
                valueFrom: {secretKeyRef: {name: anyshot3d-env, key: MLFLOW_TRACKING_URI}}
            envFrom: &logins
              - secretRef: {name: anyshot3d-env}
            volumeMounts: &mounts
              - {name: work, mountPath: /work}
              - {name: data, mountPath: /data, readOnly: true}
        volumes: &volumes
          - {name: work, persistentVolumeClaim: {claimName: anyshot3d-work}}
          - {name: data, persistentVolumeClaim: {claimName: anyshot3d-data}}
  workerGroupSpecs:
    # It grows while steps wait. With no replica to begin with, a run needs resources.autoscaling=true.
    - groupName: gpu
      replicas: 1
      minReplicas: 1
      maxReplicas: 9
      rayStartParams: {}
      template:
        metadata: {labels: {app: anyshot3d}}
        spec:
          securityContext: *user
          tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
          containers:
            - name: worker
              image: *image
              resources: {limits: {cpu: "8", memory: 64Gi, nvidia.com/gpu: "1"}}
              env: *env
              envFrom: *logins
              volumeMounts: *mounts
          volumes: *volumes
