# What KFP's driver and launcher and Argo need. The stock role also reads every Secret, and changes any
# Deployment or volume claim. What Forewarn's steps need is in base/rbac.yaml.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: pipeline-runner, namespace: kubeflow}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mlpipeline-minio-artifact]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kfp-launcher]
    verbs: [get]
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get]
  - apiGroups: [argoproj.io]
    resources: [workflowtaskresults]
    verbs: [create, patch]
