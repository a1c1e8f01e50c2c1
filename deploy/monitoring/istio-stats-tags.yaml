# Gives planlimit's metrics the labels that the dashboard and the alerts need. Without it, Istio shows
# names such as planlimit_shop_free_allowed. Apply it in the proxies' namespace, then restart them with
# the pod annotation
#
#   sidecar.istio.io/bootstrapOverride: planlimit-stats-tags
#
# Gateway API gateways and waypoints ignore that annotation: see docs/guides/istio.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: planlimit-stats-tags
data:
  # Istio requires this name, and reads YAML from it too.
  custom_bootstrap.json: |
    stats_config:
      stats_tags:
      - tag_name: limiter
        regex: '^wasmcustom\.planlimit\.(([^.]+)\.)'
      - tag_name: plan
        regex: '^wasmcustom\.planlimit\.[^.]+\.(([^.]+)\.)'
      - tag_name: window
        regex: '^wasmcustom\.planlimit\.[^.]+\.[^.]+\.(([^.]+)\.)'
