image:
  # No image is published: build one, push it to your registry and name it here.
  repository: hwprofiles
  # The chart's appVersion when empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

crds:
  # Install and upgrade the CustomResourceDefinitions with the release. Uninstalling always keeps them.
  install: true
  # Set to false where Open Data Hub or OpenShift AI already owns the HardwareProfile definition.
  hardwareProfile: true

# Every signed-in user may read the profiles in these namespaces, which must exist.
# Keep the list in step with `globalNamespaces` in Settings.
globalNamespaces:
  - kube-public

platformAdmin:
  # Let the role hwprofiles-admin patch workloads in every project, as `hwp refresh` does.
  refresh: true

projectMembers:
  # Most operators give the roles view, edit and admin no rights to their kinds. Set this to add them for every known
  # kind of workload, and to read serving runtimes. Without them the console creates StatefulSets and Deployments.
  operatorKinds: false

# The address that the servers listen on. Use "::" in an IPv6 cluster.
listenAddress: 0.0.0.0
# debug, info or warning.
logLevel: info

certificate:
  # Who keeps the admission certificate in the Secret hwprofiles-tls: controller, cert-manager or external (you).
  source: controller
  # 90 days. It is renewed after two thirds of that.
  lifetimeSeconds: 7776000
  # For cert-manager: your own issuer, which must write ca.crt. When empty, the chart makes one.
  issuerRef: {}

monitoring:
  # These two need the Prometheus Operator's definitions.
  serviceMonitor: false
  alerts: false
  # Labels by which your Prometheus selects them.
  labels: {}

networkPolicy:
  # Close every port of our pods but those that they serve on. Each component's `allowFrom` narrows who reaches it.
  enabled: false
  # NetworkPolicy peers that may read the metrics. Anyone, when empty.
  metricsFrom: []

admission:
  replicas: 2
  port: 8443
  servicePort: 443
  healthPort: 8080
  # How long a terminating replica keeps serving, so that no request meets a closed port.
  shutdownDelaySeconds: 10
  # NetworkPolicy peers that stand for your API servers. Anyone, when empty.
  allowFrom: []
  resources:
    requests: {cpu: 100m, memory: 192Mi}
    limits: {memory: 512Mi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

controller:
  # The standby meters usage too, so none is lost when the leader is killed.
  replicas: 2
  healthPort: 8080
  # How often usage is stored, from 1 to 3600.
  usageIntervalSeconds: 900
  # Stop workbenches at their profile's limits for running and for idle GPUs. This lets the controller patch
  # StatefulSets and Notebooks, and adds an admission policy that refuses all its changes but stopping a workbench.
  stopWorkbenches: false
  prometheus:
    # The Prometheus that scrapes NVIDIA's or AMD's exporter. Without it, no GPU is known to be busy or idle.
    # On OpenShift it is https://thanos-querier.openshift-monitoring.svc:9091. There, bind the controller's account to the
    # ClusterRole cluster-monitoring-view, and set tokenFile and authorityFile to `token` and `service-ca.crt` in
    # /var/run/secrets/kubernetes.io/serviceaccount. That has not been run on OpenShift.
    url: ""
    # How often it is read, from 1 to 900.
    intervalSeconds: 60
    # Where it holds several clusters: the label matchers for this one, such as cluster="east".
    matchers: ""
    # A bearer token: a Secret in the release's namespace with the key token, or a file in the controller's pod.
    tokenSecretName: ""
    tokenFile: ""
    # Its certificate authority, if it is a private one: in PEM, or as a file in the controller's pod.
    authority: ""
    authorityFile: ""
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

console:
  enabled: false
  replicas: 2
  port: 8000
  healthPort: 8080
  # The address that people open, without a path. With the Ingress it is https:// and the Ingress's host.
  publicUrl: ""
  # How long a sign-in lasts.
  sessionHours: 8
  # Without OIDC, people type a Kubernetes token, or an auth proxy forwards one in this header.
  tokenHeader: Authorization
  oidc:
    # Setting this lets the console's account impersonate users and groups.
    issuer: ""
    clientId: ""
    # A Secret in the release's namespace with the key client-secret. Empty for a public client.
    clientSecretName: ""
    # The provider's certificate authority in PEM, if it is a private one.
    authority: ""
    scopes: openid email profile
    # Claims and prefixes must give the names that your RoleBindings use.
    usernameClaim: email
    usernamePrefix: "oidc:"
    groupsClaim: groups
    groupsPrefix: "oidc:"
  ingress:
    enabled: false
    host: ""
    className: ""
    tlsSecretName: ""
    annotations: {}
  # NetworkPolicy peers that may reach the console, such as your ingress controller. Anyone, when empty.
  allowFrom: []
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 1Gi}
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podAnnotations: {}

gpuClusters:
  # The Secrets in the release's namespace that the controller may read, for a Fabric's credentialsSecret.
  # Listing one also adds the hook that takes the finalizer off cloud GPU clusters when you uninstall.
  credentialSecrets: []

runtimeImages:
  # Add these RuntimeImages to the first global namespace at the first install. Set an image to null to leave it out.
  # true or false; when null, they come with the console, whose forms offer them.
  install: null
  images:
    jupyter:
      displayName: JupyterLab
      description: JupyterLab with pandas, SciPy and scikit-learn.
      purpose: workbench
      image: quay.io/jupyter/scipy-notebook:2025-12-31
      port: 8888
    jupyter-cuda:
      displayName: JupyterLab with PyTorch for CUDA
      description: JupyterLab with PyTorch, built for NVIDIA GPUs.
      purpose: workbench
      image: quay.io/jupyter/pytorch-notebook:cuda12-2026-02-09
      recommendedAccelerators: [nvidia.com/gpu]
      port: 8888
    vllm:
      displayName: vLLM
      description: Serves a language model with an OpenAI-compatible API, on NVIDIA GPUs.
      purpose: model-serving
      image: vllm/vllm-openai:v0.19.1
      recommendedAccelerators: [nvidia.com/gpu]
      port: 8000
      # vLLM writes under HOME, which is / and read-only for the random user that OpenShift assigns.
      env: [{name: HOME, value: /tmp}]
