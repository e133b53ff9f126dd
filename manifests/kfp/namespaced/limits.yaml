# For containers that state none: KFP's own, and the steps of a run. Processor time is shared, not capped.
apiVersion: v1
kind: LimitRange
metadata:
  name: defaults
spec:
  limits:
    - type: Container
      defaultRequest: {cpu: 10m, memory: 64Mi}
      default: {memory: 8Gi}
