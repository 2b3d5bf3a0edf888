# kubectl apply -k kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: landlord
resources:
  - namespace.yaml
  - network-policy.yaml
  - rbac.yaml
