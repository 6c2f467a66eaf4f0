apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - admins.yaml
  - settings.yaml
  - profiles/class-gpu.yaml
  - profiles/cpu-32.yaml
  - profiles/nvidia-h200.yaml
  - profiles/nvidia-l4.yaml
  - projects/class-ml101.yaml
  - projects/language.yaml
  - projects/speech.yaml
  - projects/vision.yaml
