# Identical workers that share a Kafka topic. docs/deploy.md#scaling-out says how many, and how large.
#
# Set the image, the brokers and the topic. Then:
#   kubectl create secret generic bsimon --from-literal=token="$(openssl rand -hex 32)"
#   kubectl apply -f deploy/kubernetes/bsimon.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: bsimon
data:
  bsimon.yaml: |
    listen: 0.0.0.0:19464
    token: ${BSIMON_TOKEN}
    state_dir: none
    checkpoint_every: 10m
    monitors:
      - name: fleet
        source:
          type: kafka
          brokers: [kafka:9092]
          topic: telemetry
          state_topic: bsimon-state
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: bsimon
  labels: {app.kubernetes.io/name: bsimon}
spec:
  replicas: 3  # More than the topic has partitions would stand idle.
  minReadySeconds: 30  # A worker is ready before it has fetched its partitions.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: bsimon}
  template:
    metadata:
      labels: {app.kubernetes.io/name: bsimon}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "19464"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 120  # For the last snapshots.
      securityContext:
        runAsNonRoot: true
        runAsUser: 19464
        runAsGroup: 19464
        fsGroup: 19464
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: bsimon}
      containers:
        - name: bsimon
          image: registry.example.com/bsimon:latest  # Built from deploy/container/Containerfile.
          args: [run, /etc/bsimon/bsimon.yaml]
          env:
            - name: BSIMON_TOKEN
              valueFrom:
                secretKeyRef: {name: bsimon, key: token}
            # These would start a thread for each core of the node.
            - {name: POLARS_MAX_THREADS, value: "1"}
            - {name: OMP_NUM_THREADS, value: "1"}
          ports:
            - {name: http, containerPort: 19464}
          startupProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            timeoutSeconds: 5
          livenessProbe:  # A broker that is away does not fail it.
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 4
          resources:
            requests: {cpu: 250m, memory: 2Gi, ephemeral-storage: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/bsimon, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            - {name: kernels, mountPath: /var/cache/bsimon}
      volumes:
        - name: config
          configMap: {name: bsimon}
        - name: scratch  # Copies of the baselines that are in Kafka.
          emptyDir: {}
        - name: kernels
          emptyDir: {}
---
# Headless: each worker shows only its own streams, so each must be scraped.
apiVersion: v1
kind: Service
metadata:
  name: bsimon
  labels: {app.kubernetes.io/name: bsimon}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: bsimon}
  ports:
    - {name: http, port: 19464, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: bsimon
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: bsimon}
