apiVersion: apps/v1
kind: Deployment
metadata: {name: workflow-controller, namespace: kubeflow}
spec:
  template:
    spec:
      containers:
        - name: workflow-controller
          env:
            # Argo waits this long after each pod, 10 s by default, and a run has about 30 in a row.
            - {name: DEFAULT_REQUEUE_TIME, value: 1s}
