# Gives planlimit's metrics the labels that the dashboard and the alerts need. Apply it in the Gateway's
# namespace and name it in the Gateway, or merge it into the EnvoyProxy that you have:
#
#   spec:
#     infrastructure:
#       parametersRef: {group: gateway.envoyproxy.io, kind: EnvoyProxy, name: planlimit}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyProxy
metadata:
  name: planlimit
spec:
  bootstrap:
    type: Merge
    value: |
      stats_config:
        stats_tags:
        - tag_name: limiter
          regex: '^wasmcustom\.planlimit\.(([^.]+)\.)'
        - tag_name: plan
          regex: '^wasmcustom\.planlimit\.[^.]+\.(([^.]+)\.)'
        - tag_name: window
          regex: '^wasmcustom\.planlimit\.[^.]+\.[^.]+\.(([^.]+)\.)'
