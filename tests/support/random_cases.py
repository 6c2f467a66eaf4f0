"""Seeded random clusters and workloads. Each case has its own nodes and topology labels, so several can run at once."""

import random

from hwprofiles.model.api import NAMESPACE, POD, RESOURCE_QUOTA
from hwprofiles.model.cluster import PLUGIN_NODE_SELECTOR
from hwprofiles.model.objects import clone, dig
from hwprofiles.model.pod_rules import REQUIRED
from hwprofiles.model.volume import VolumeClaim
from tests.support.cluster import unique
from tests.support.objects import manifest
from tests.support.profiles import GPU, NAME, identifiers, profile
from tests.support.random_dra import add_devices
from tests.support.waiting import eventually

HOST, ARCH = "kubernetes.io/hostname", "kubernetes.io/arch"
TAINTS = [
    {"key": GPU, "value": "present", "effect": "NoSchedule"},
    {"key": "team", "value": "vision", "effect": "NoSchedule"},
    {"key": "spot", "effect": "NoExecute"},
    {"key": "old", "effect": "PreferNoSchedule"},
]
TOLERATIONS = [
    {"key": GPU, "operator": "Exists"},
    {"key": GPU, "operator": "Exists", "effect": "NoExecute"},
    {"key": "team", "value": "vision", "effect": "NoSchedule"},
    {"key": "team", "operator": "Equal", "value": "speech"},
    {"key": "spot", "operator": "Exists", "effect": "NoExecute"},
    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
]
OVERHEAD = {"cpu": "750m", "memory": "2Gi"}
SIDECAR = {"cpu": "500m", "memory": "1Gi"}


class Case:
    """`project` gets the workload, and `elsewhere` has other people's pods. Both are empty again afterwards."""

    def __init__(self, cluster, seed, project, elsewhere):
        self.cluster, self.seed, self.project, self.elsewhere = cluster, seed, project, elsewhere
        self.chance = random.Random(seed)
        self.snapshot = self.members_snapshot = None
        self.name = unique("case")
        self.zone = f"example.com/zone-{self.name}"
        self.nodes = []
        self.drawn = set()
        """The features that this case has, for the tally."""
        self.extras = []
        """What each of the workload's pods has beside its main container."""

    def maybe(self, share, feature):
        if is_drawn := self.chance.random() < share:
            self.drawn.add(feature)
        return is_drawn

    def populate(self, fewest_nodes, faults):
        """`faults` is the share of nodes with each taint, and roughly of those that are cordoned or not ready."""
        chance = self.chance
        self.cluster.create(
            manifest("node.k8s.io/v1", "RuntimeClass", self.name, handler="kata", overhead={"podFixed": OVERHEAD})
        )
        for _ in range(chance.randint(fewest_nodes, 6)):
            options = self._node(faults)
            self.nodes.append(self.cluster.make_node(f"{self.name}-{len(self.nodes)}", **options))
            for _ in range(chance.randint(0, 3)):
                self._add_resident(self.nodes[-1], options["allocatable"].get(GPU, 0) > 0)

    def _node(self, faults):
        chance = self.chance
        allocatable = {
            "cpu": chance.choice(["4", "7910m", "16", "31750m"]),
            "memory": chance.choice(["16Gi", "32212254Ki", "64G", "120Gi"]),
            "ephemeral-storage": chance.choice(["40Gi", "95491281146"]),
            "pods": chance.choice([3, 6, 12, 20]),
        }
        if chance.random() < 0.8:
            allocatable[GPU] = chance.choice([0, 1, 2, 4, 8, 8])
        labels = {"case": self.name, "model": chance.choice(["a100", "l40s"]), "rack": chance.choice("123")}
        labels |= {"tier": chance.choice(["shared", "shared", "own"])}
        labels |= {"owner": chance.choice([self.project, self.elsewhere])}
        labels |= {ARCH: chance.choice(["amd64", "amd64", "arm64"])}
        return {
            "allocatable": allocatable,
            "labels": labels | ({self.zone: chance.choice("aabc")} if chance.random() < 0.95 else {}),
            "taints": [taint for taint in TAINTS if chance.random() < faults],
            "ready": chance.random() > faults * 2 / 3,
            "unschedulable": chance.random() < faults * 2 / 3,
        }

    def _container(self, name, gpus=0):
        chance = self.chance
        amounts = {"cpu": chance.choice(["100m", "0.5", "1", "2500m"]), "memory": chance.choice(["300M", "1Gi", "6Gi"])}
        resources = {chance.choice(["requests", "limits"]): amounts} if chance.random() < 0.9 else {}
        if gpus:
            resources.setdefault("limits", {})[GPU] = gpus
        return {"name": name, "image": "app", "resources": resources}

    def _add_resident(self, node, has_gpus):
        """A pod that is on a node already. It may overfill the node, as pods bound by name can."""
        chance = self.chance
        spec = {
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "containers": [
                self._container(f"main-{index}", has_gpus and chance.choice([0, 0, 1]))
                for index in range(chance.randint(1, 2))
            ],
            "initContainers": [
                self._container(f"init-{index}", has_gpus and chance.choice([0, 0, 0, 2]))
                | ({"restartPolicy": "Always"} if chance.random() < 0.5 else {})
                for index in range(chance.choice([0, 0, 1, 3]))
            ],
        }
        if chance.random() < 0.25:
            spec["runtimeClassName"] = self.name
        if chance.random() < 0.2:
            # A pod's own amounts may not be below its containers', so these state none.
            spec["resources"] = {chance.choice(["requests", "limits"]): {"cpu": "3", "memory": "9Gi"}}
            for container in spec["containers"] + spec["initContainers"]:
                for amounts in container["resources"].values():
                    amounts.pop("cpu", None)
                    amounts.pop("memory", None)
        if chance.random() < 0.2:
            spec["containers"][0]["ports"] = [self._port()]
        if self.maybe(0.06, "a resident's anti-affinity"):
            scope = chance.choice([{}, {"namespaces": [self.project]}, {"namespaceSelector": {}}])
            term = self._term("work", chance.choice([HOST, HOST, self.zone])) | scope
            spec["affinity"] = {"podAntiAffinity": {REQUIRED: [term]}}
        project = self.project if chance.random() < 0.3 else self.elsewhere
        name = self.create_pod(project, spec, labels={"app": chance.choice(["db", "db", "web"]), "case": self.name})
        if chance.random() < 0.2:
            ended = {"status": {"phase": chance.choice(["Succeeded", "Failed"])}}
            self.cluster.client.patch(POD, name, project, ended, subresource="status")

    def _port(self):
        port = {"containerPort": 80, "hostPort": self.chance.choice([8080, 8080, 9090])}
        return port | self.chance.choice([{}, {}, {"protocol": "UDP"}, {"hostIP": "127.0.0.2"}])

    def _term(self, app, key):
        return {"labelSelector": {"matchLabels": {"app": app, "case": self.name}}, "topologyKey": key}

    def create_pod(self, project, spec, **metadata):
        name = unique("pod")
        self.cluster.client.create(POD, {"metadata": {"name": name, "namespace": project, **metadata}, "spec": spec})
        return name

    def limit(self):
        """A quota, part of which a pod that waits for ever has taken."""
        waiting = {"name": "main", "image": "app", "resources": {"limits": {"cpu": "1", "memory": "2Gi", GPU: 1}}}
        self.create_pod(self.project, {"nodeSelector": {"no": "where"}, "containers": [waiting]})
        choices = {"requests.cpu": "18", "limits.cpu": "16500m", "memory": "64Gi", f"requests.{GPU}": "8", "pods": "8"}
        hard = dict(self.chance.sample(sorted(choices.items()), 2)) | {"count/pods": "500"}
        self.cluster.create(manifest("v1", "ResourceQuota", self.name, self.project, spec={"hard": hard}))
        self.wait_for_quota()

    def wait_for_quota(self):
        client = self.cluster.client

        def is_counted():
            quota = client.find(RESOURCE_QUOTA, self.name, self.project)
            if not quota or dig(quota, "status", "used", "count/pods") == str(len(client.items(POD, self.project))):
                return True
            # The controller may have counted from an old cache. It counts again after five minutes, or after a change.
            more = {"count/pods": str(int(quota["spec"]["hard"]["count/pods"]) + 1)}
            client.patch(RESOURCE_QUOTA, self.name, self.project, {"spec": {"hard": more}})
            return False

        eventually(is_counted)

    def select_nodes_for_project(self):
        def annotate(selector):
            patch = {"metadata": {"annotations": {PLUGIN_NODE_SELECTOR: selector}}}
            self.cluster.client.patch(NAMESPACE, self.project, "", patch)

        self.cluster.cleanup.callback(annotate, None)
        annotate("tier=shared")

    def devices(self):
        """What a pod asks of DRA, as a profile's identifiers and fields. None on a cluster without it."""
        wishes = add_devices(self.cluster, self.chance, self.nodes, self.project)
        if not wishes:
            return None
        wish = self.chance.choice(wishes)
        dra = {"dra": {"resourceClaimTemplateName": wish["claim_template"]}} if "claim_template" in wish else {}
        return wish.get("resources", {}), dra

    def add_profile(self, name, ranges, selector, tolerated, **spec):
        tolerations = [toleration for toleration in TOLERATIONS if self.chance.random() < tolerated]
        node = {"nodeSelector": {"case": self.name, **selector}, "tolerations": tolerations}
        self.cluster.create(profile(name, identifiers(**ranges), namespace=self.project, node=node, **spec))

    def add_bare_profile(self, name):
        chance = self.chance
        amounts = {"cpu": chance.choice(["250m", "1", "1500m", "4"]), "memory": chance.choice(["1Gi", "3500M", "14Gi"])}
        by_name, dra = (self.maybe(0.4, "DRA") and self.devices()) or ({}, {})
        if chance.random() < 0.5 and not (by_name or dra):
            amounts[GPU] = chance.choice([1, 1, 2, 4])
        if chance.random() < 0.2:
            amounts["ephemeral-storage"] = "15Gi"
        selector = chance.choice([{}, {}, {}, {"model": "a100"}, {"model": "a100", self.zone: "a"}, {self.zone: "b"}])
        self.add_profile(name, amounts | by_name, selector, 0.4, **dra)

    def add_menu(self):
        """Returns its profiles' names, and whether it has plain GPUs."""
        chance = self.chance
        by_name, dra = (self.maybe(0.12, "DRA") and self.devices()) or ({}, {})
        has_gpus = not (by_name or dra) and chance.random() < 0.7
        menu = {"a100": {"model": "a100"}, "l40s": {"model": "l40s"}, "any": {}}
        for name, selector in menu.items():
            ranges = {"cpu": ("250m", chance.choice(["1", "2"]), "16"), "memory": ("1Gi", "4Gi", "64Gi")}
            ranges |= {GPU: (1, 1, 8)} if has_gpus else by_name
            self.add_profile(f"{name}-{self.name}", ranges, selector, 0.6, **dra)
        return [f"{name}-{self.name}" for name in (*menu, "a100", "l40s")], has_gpus

    def workload(self, profile_names, has_gpus):
        chance, self.extras = self.chance, []
        kind = chance.choice(["Deployment", "Deployment", "StatefulSet", "Job", "PyTorchJob"])
        self.drawn.add(kind)
        pods, labels = chance.choice([1, 1, 2, 2, 3, 4, 6]), {"app": "work", "case": self.name}
        main = {"name": "pytorch", "image": "app", "resources": {"limits": self._amounts(has_gpus, kind)}}
        template = {"metadata": {"labels": labels}, "spec": {"containers": [main]}}
        self._constrain(template["spec"], has_extras=kind != "PyTorchJob")
        spec = {"replicas": pods, "selector": {"matchLabels": labels}, "template": template}
        if kind == "StatefulSet":
            spec |= {"serviceName": "work", "podManagementPolicy": chance.choice(["Parallel", "OrderedReady"])}
        elif kind == "Job":
            template["spec"]["restartPolicy"] = "Never"
            spec = {"parallelism": pods, "template": template}
        elif kind == "PyTorchJob":
            master = clone(template)
            master["metadata"]["labels"]["role"] = "master"
            if self.maybe(0.5, "roles of different sizes"):
                master["spec"]["containers"][0]["resources"]["limits"] = self._amounts(has_gpus, kind)
            if self.maybe(0.5, "roles on several profiles"):
                master["metadata"]["annotations"] = {NAME: chance.choice(profile_names)}
            roles = {"Master": {"replicas": 1, "template": master}, "Worker": {"replicas": pods, "template": template}}
            spec = {"pytorchReplicaSpecs": roles}
        version = {"Job": "batch/v1", "PyTorchJob": "kubeflow.org/v1"}.get(kind, "apps/v1")
        body = manifest(version, kind, "work", self.project, spec=spec)
        body["metadata"]["annotations"] = {NAME: chance.choice(profile_names)}
        return body

    def _amounts(self, has_gpus, kind):
        chance = self.chance
        amounts = {"cpu": chance.choice(["500m", "1", "2", "4"]), "memory": chance.choice(["2Gi", "6Gi", "14Gi"])}
        amounts |= {GPU: chance.choice([1, 1, 2, 4])} if has_gpus else {}
        return {name: amount for name, amount in amounts.items() if kind == "PyTorchJob" or chance.random() < 0.7}

    def _constrain(self, spec, has_extras):
        chance, zone, affinity = self.chance, self.zone, {}
        if self.maybe(0.25, "node selector"):
            shown = chance.choice([{ARCH: "amd64"}, {"model": "a100"}])
            other = chance.choice([{zone: "a"}, {"rack": "2"}, {HOST: self.nodes[0]}, {"owner": self.project}])
            spec["nodeSelector"] = other if self.maybe(0.6, "a label that no profile selects") else shown
        if self.maybe(0.25, "node affinity"):
            rules = [
                (zone, "In", ["a", "b"]),
                ("model", "In", ["a100"]),
                ("rack", "Gt", ["1"]),
                ("rack", "NotIn", ["2"]),
            ]
            written = [dict(zip(("key", "operator", "values"), rule, strict=True)) for rule in rules]
            terms = [{"matchExpressions": chance.sample(written, chance.choice([1, 1, 2]))}]
            if chance.random() < 0.3:
                terms.append({"matchFields": [{"key": "metadata.name", "operator": "In", "values": self.nodes[:1]}]})
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        anywhere = chance.choice([{}, {"namespaceSelector": {}}, {"namespaces": [self.project, self.elsewhere]}])
        if self.maybe(0.15, "pod affinity"):
            term = self._term(chance.choice(["db", "db", "work"]), chance.choice([zone, zone, HOST]))
            affinity["podAffinity"] = {REQUIRED: [term | anywhere]}
        if self.maybe(0.2, "pod anti-affinity"):
            term = self._term(chance.choice(["web", "work", "work"]), chance.choice([zone, HOST, HOST]))
            affinity["podAntiAffinity"] = {REQUIRED: [term | anywhere]}
        spec["affinity"] = affinity
        if self.maybe(0.2, "topology spread"):
            keys = chance.choice([[zone], [zone], [zone], [HOST], [zone, HOST]])
            spec["topologySpreadConstraints"] = [self._spread(key) for key in keys]
        if self.maybe(0.12, "host port"):
            spec["containers"][0]["ports"] = [self._port()]
        if self.maybe(0.15, "volume"):
            spec["volumes"] = [{"name": "home", "persistentVolumeClaim": {"claimName": self._bound_claim()}}]
        if has_extras and self.maybe(0.1, "RuntimeClass"):
            spec["runtimeClassName"] = self.name
            self.extras.append(OVERHEAD)
        if has_extras and self.maybe(0.1, "sidecar"):
            spec["containers"].append({"name": "proxy", "image": "app", "resources": {"limits": SIDECAR}})
            self.extras.append(SIDECAR)

    def _spread(self, key):
        chance = self.chance
        term = self._term(chance.choice(["work", "work", "work", "db"]), key)
        options = [{}, {}, {"nodeTaintsPolicy": "Honor"}, {"minDomains": 3}]
        # Ignoring the selector would count the hosts of other cases.
        options += [{"nodeAffinityPolicy": "Ignore"}] if key != HOST else []
        return (
            term | {"maxSkew": chance.choice([1, 1, 2]), "whenUnsatisfiable": "DoNotSchedule"} | chance.choice(options)
        )

    def _bound_claim(self):
        name, size = unique("disk"), {"storage": "1Gi"}
        term = {"matchExpressions": [{"key": self.zone, "operator": "In", "values": [self.chance.choice("aab")]}]}
        common = {"accessModes": ["ReadWriteMany"], "storageClassName": "zonal"}
        volume = common | {
            "capacity": size,
            "csi": {"driver": "disk.example.com", "volumeHandle": name},
            "claimRef": {"namespace": self.project, "name": name},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        self.cluster.create(manifest("v1", "PersistentVolume", name, spec=volume))
        claim = common | {"volumeName": name, "resources": {"requests": size}}
        self.cluster.create(manifest("v1", "PersistentVolumeClaim", name, self.project, spec=claim))
        eventually(
            lambda: dig(self.cluster.client.get(VolumeClaim.api, name, self.project), "status", "phase") == "Bound"
        )
        return name
