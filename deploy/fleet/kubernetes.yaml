# The fleet service. Bring your own Redis or Valkey, and your own image (see Dockerfile). Then:
#
#   kubectl apply -f kubernetes.yaml
#   kubectl -n planlimit create secret generic planlimit \
#     --from-literal=token="$(openssl rand -hex 32)" --from-literal=redis-url=redis://HOST:6379
apiVersion: v1
kind: Namespace
metadata:
  name: planlimit
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: planlimit
  namespace: planlimit
automountServiceAccountToken: false
---
apiVersion: v1
kind: Service
metadata:
  name: planlimit
  namespace: planlimit
spec:
  selector:
    app.kubernetes.io/name: planlimit
  ports:
  # Istio balances each call, not each connection, on a port that it knows to be HTTP.
  - {name: http, appProtocol: http, port: 8471, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: planlimit
  namespace: planlimit
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: planlimit
  template:
    metadata:
      labels:
        app.kubernetes.io/name: planlimit
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8471"
    spec:
      serviceAccountName: planlimit
      enableServiceLinks: false
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: planlimit
      containers:
      - name: serve
        image: registry.example.com/planlimit-serve:v1
        # A stopping replica goes on serving until the proxies have heard that it is leaving.
        args: [--drain=10s]
        env:
        - name: PLANLIMIT_TOKEN
          valueFrom:
            secretKeyRef: {name: planlimit, key: token}
        - name: PLANLIMIT_PREVIOUS_TOKEN
          valueFrom:
            secretKeyRef: {name: planlimit, key: previous-token, optional: true}
        - name: PLANLIMIT_REDIS_URL
          valueFrom:
            secretKeyRef: {name: planlimit, key: redis-url}
        - name: PLANLIMIT_REDIS_PASSWORD
          valueFrom:
            secretKeyRef: {name: planlimit, key: redis-password, optional: true}
        - {name: GOMEMLIMIT, value: 400MiB}
        ports:
        - {name: http, containerPort: 8471}
        # The service waits up to 30 s for the store before it answers.
        startupProbe:
          httpGet: {path: /healthz, port: http}
          periodSeconds: 1
          failureThreshold: 45
        livenessProbe:
          httpGet: {path: /healthz, port: http}
        # Slow to fail and quick to pass: when the store is away all replicas fail at once.
        readinessProbe:
          httpGet: {path: /readyz, port: http}
          periodSeconds: 1
          failureThreshold: 10
        # No limit on CPU, since a throttled replica would make proxies time out.
        resources:
          requests: {cpu: 500m, memory: 384Mi}
          limits: {memory: 512Mi}
        securityContext:
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: planlimit
  namespace: planlimit
spec:
  maxUnavailable: 1
  # Or a store's outage would keep every node with a replica from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: planlimit
