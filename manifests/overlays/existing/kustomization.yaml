# For a cluster that has standalone KFP already, with a registry and an S3 bucket of your own. Edit the
# namespace and the values, and see "An existing cluster" in docs/how-to/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubeflow
resources:
  - ../../base
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: forewarn}
      data:
        FOREWARN_STORE: s3://your-bucket/forewarn
        AWS_ENDPOINT_URL: https://s3.eu-west-1.amazonaws.com
        AWS_REGION: eu-west-1
