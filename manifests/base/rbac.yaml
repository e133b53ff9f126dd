apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: forewarn-steps
rules:
  # Spark's executors, and the pod in which a candidate is tried.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete, deletecollection]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # The MLP's workers. Their Service is deleted with their Job.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [create]
  - apiGroups: [""]
    resources: [podtemplates]
    resourceNames: [forewarn-worker]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [forewarn-server]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: forewarn-steps
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: forewarn-steps}
subjects:
  # With no namespace, this is the binding's own.
  - {kind: ServiceAccount, name: pipeline-runner}
