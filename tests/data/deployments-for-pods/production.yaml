# Made up: most of what a production pod can have.
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm, namespace: serving}
spec:
  selector: {matchLabels: {app: llm}}
  template:
    metadata:
      labels: {app: llm}
      annotations: {prometheus.io/scrape: "true", gke-gcsfuse/volumes: "true"}
    spec:
      hostNetwork: true
      hostIPC: true
      subdomain: llm
      priorityClassName: critical
      runtimeClassName: nvidia
      serviceAccountName: llm
      nodeSelector: {pool: h100}
      tolerations: [{key: gpu, operator: Exists}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: llm}}}
      initContainers:
        - name: warm
          image: vllm/vllm-openai:v1
          command: [sh, -c, "true"]
          env: [{name: S3_SECRET_KEY, value: open-sesame}]
          volumeMounts: [{name: cache, mountPath: /cache}]
        - {name: agent, image: agent, restartPolicy: Always}
      containers:
        - name: vllm
          image: vllm/vllm-openai:v1
          args: [--model, /models/wren, --api-key, $(KEY), --chat-template, /etc/llm/chat.jinja, --seed, "$$1"]
          ports: [{containerPort: 8000, hostPort: 80}]
          securityContext: {privileged: true, runAsUser: 1000}
          livenessProbe: {httpGet: {path: /health, port: 8000}}
          lifecycle: {postStart: {exec: {command: [register]}}}
          env:
            - {name: HF_HOME, value: /root/.cache/huggingface}
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: KEY, valueFrom: {secretKeyRef: {name: keys, key: api-token}}}
            - {name: LICENCE, valueFrom: {secretKeyRef: {name: held, key: licence}}}
            - {name: VLLM_LOGGING_LEVEL, valueFrom: {configMapKeyRef: {name: settings, key: level}}}
            - {name: RAY_ADDRESS, valueFrom: {configMapKeyRef: {name: elsewhere, key: ray}}}
          resources:
            limits: {nvidia.com/mig-3g.40gb: 1, memory: 32Gi}
            requests: {cpu: 500m}
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: cache, mountPath: /root/.cache}
            - {name: settings, mountPath: /etc/llm}
            - {name: socket, mountPath: /var/run/docker.sock}
        - {name: router, image: router}
      volumes:
        - {name: models, persistentVolumeClaim: {claimName: models}}
        - {name: cache, persistentVolumeClaim: {claimName: cache}}
        - {name: settings, configMap: {name: settings, defaultMode: 0755}}
        - {name: socket, hostPath: {path: /var/run/docker.sock}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {level: INFO, chat.jinja: old}
---
apiVersion: v1
kind: Secret
metadata: {name: held}
stringData: {licence: also-sesame}
