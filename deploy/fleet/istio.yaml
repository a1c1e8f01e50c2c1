# How Istio's proxies reach the service. To them it is the cluster
# outbound|8471||planlimit.planlimit.svc.cluster.local, which `planlimit render istio` puts in the config.
#
# For mutual TLS, put the service in the mesh before you apply this:
#
#   kubectl label namespace planlimit istio-injection=enabled
#   kubectl -n planlimit rollout restart deployment planlimit
#
# A proxy that is bound by a Sidecar resource needs "planlimit/*" among its egress hosts.
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  name: planlimit
  namespace: planlimit
spec:
  host: planlimit.planlimit.svc.cluster.local
  exportTo: ["*"]
  trafficPolicy:
    loadBalancer: {simple: LEAST_REQUEST}
    connectionPool:
      tcp: {connectTimeout: 1s}
    # A replica that hangs or has died is left out until Kubernetes notices.
    outlierDetection: {consecutiveGatewayErrors: 3, interval: 1s, baseEjectionTime: 5s, maxEjectionPercent: 50}
---
# The token then never crosses the network in the clear.
apiVersion: security.istio.io/v1
kind: PeerAuthentication
metadata:
  name: planlimit
  namespace: planlimit
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: planlimit
  mtls: {mode: STRICT}
