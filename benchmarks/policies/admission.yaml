# The floor: one profile's amounts, placement and GPU range, written into CEL policies that the API server runs itself.
# They look nothing up and keep no record.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: cel
spec:
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: cel}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: names-a-profile
      expression: object.metadata.?annotations[?'opendatahub.io/hardware-profile-name'].hasValue()
  variables:
    - name: amounts
      expression: >-
        {'cpu': '1',
        'memory': string(object.spec.containers[0].?resources.?limits[?'memory'].orValue('4Gi')),
        'nvidia.com/gpu': string(object.spec.containers[0].?resources.?limits[?'nvidia.com/gpu'].orValue('1'))}
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: 'add', path: '/spec/containers/0/resources',
              value: {'requests': variables.amounts, 'limits': variables.amounts}},
            JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {'example.com/pool': 'a100'}},
            JSONPatch{op: 'add', path: '/spec/tolerations/-',
              value: {'key': 'nvidia.com/gpu', 'operator': 'Exists', 'effect': 'NoSchedule'}}
          ]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: cel
spec:
  policyName: cel
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: cel
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: cel}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchConditions:
    - name: names-a-profile
      expression: object.metadata.?annotations[?'opendatahub.io/hardware-profile-name'].hasValue()
  validations:
    - expression: quantity(object.spec.containers[0].resources.limits['nvidia.com/gpu']).asInteger() <= 8
      message: Ask for at most 8 nvidia.com/gpu.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: cel
spec:
  policyName: cel
  validationActions: [Deny]
