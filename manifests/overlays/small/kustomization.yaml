# KFP, MinIO and Forewarn, for two cores.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../standard
components:
  - ../../two-cores
