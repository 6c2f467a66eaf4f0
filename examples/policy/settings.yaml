apiVersion: hwprofiles.dev/v1
kind: Settings
metadata: {name: cluster}
spec:
  # The two guards: only a profile gets a GPU, or a place on a GPU node.
  requireProfile: Accelerators
  reservedTaints: [nvidia.com/gpu]
  enforcement: Deny
  supportContact: the platform team
  # The console preselects the first profile that a project may use.
  profileOrder: [cpu-32, class-gpu, nvidia-l4, nvidia-h200]
  usageLabels: [cost-centre]
