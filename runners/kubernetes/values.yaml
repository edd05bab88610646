# Values for ARC's chart gha-runner-scale-set. Apply rights.yaml and job-pod.yaml first, fill in the three names, then:
#   helm install hotfire oci://ghcr.io/actions/actions-runner-controller-charts/gha-runner-scale-set \
#     --namespace NAMESPACE --values values.yaml
githubConfigUrl: https://github.com/OWNER/REPOSITORY
githubConfigSecret: SECRET
runnerScaleSetName: hotfire
containerMode:
  type: kubernetes
  kubernetesModeWorkVolumeClaim:
    accessModes: [ReadWriteOnce]
    storageClassName: STORAGE_CLASS
    resources:
      requests: {storage: 10Gi}
template:
  spec:
    securityContext:
      fsGroup: 1001
    containers:
      - name: runner
        image: ghcr.io/actions/actions-runner:latest
        command: [/home/runner/run.sh]
        # For the job's pod, which goes to the runner's node without asking the scheduler.
        resources:
          requests: {cpu: "2", memory: 1Gi}
        env:
          - name: ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE
            value: /home/runner/job-pod/content
        volumeMounts:
          - {name: job-pod, mountPath: /home/runner/job-pod, readOnly: true}
    volumes:
      - name: job-pod
        configMap: {name: hotfire-job-pod}
