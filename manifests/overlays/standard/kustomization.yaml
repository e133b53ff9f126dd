# KFP, MinIO and Forewarn, for six cores or more.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../kfp/cluster-scoped
  - ../../kfp/namespaced
  - ../../minio
  - ../../base
