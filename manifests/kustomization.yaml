apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - spreadguard.yaml
  # - fence.yaml # Needs Kubernetes 1.30; see docs/security.md.
# No image is published. Build the Containerfile, push it to your registry, and name it here.
images:
  - name: localhost/spreadguard
    newName: localhost/spreadguard
