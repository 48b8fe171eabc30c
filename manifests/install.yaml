# For Kubernetes 1.37. Generated from manifests/chart by "make generate"; do not edit.
---
# Source: hostport-scheduler/templates/controller.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-controller}

---
# Source: hostport-scheduler/templates/scheduler.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hostport-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-scheduler}

---
# Source: hostport-scheduler/templates/agent-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-agent
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"

---
# Source: hostport-scheduler/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"

---
# Source: hostport-scheduler/templates/status.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-status
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"

---
# Source: hostport-scheduler/templates/controller.yaml
# The controller notes here that it has created the default pool, so that a pool which you delete stays deleted.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"

---
# Source: hostport-scheduler/templates/scheduler.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: hostport-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: kube-system
      resourceName: "hostport-scheduler"
    delayCacheUntilActive: true
    enableProfiling: false
    clientConnection:
      qps: 500
      burst: 1000
    profiles:
    - schedulerName: "hostport-scheduler"
      plugins:
        multiPoint:
          enabled: [{name: HostPorts}]
          disabled: [{name: NodePorts}]
        # In the place that NodePorts had, so that a full node is refused before the costlier filters run.
        filter:
          enabled: [{name: NodeUnschedulable}, {name: NodeName}, {name: TaintToleration}, {name: NodeAffinity}, {name: HostPorts}]
        # Listed again so that it comes before DefaultBinder.
        bind:
          enabled: [{name: HostPorts}]
      pluginConfig:
      - name: HostPorts
        args:
          poolSource: API
          reuseDelay: "60s"
          addressPreference: ["ExternalIP","ExternalDNS","InternalIP","InternalDNS","Hostname"]
          nodePortRange: "30000-32767"
          agentNamespace: "kube-system"

---
# Source: hostport-scheduler/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: 0.3.0
  name: hostportpools.hostports.dev
spec:
  group: hostports.dev
  names:
    kind: HostPortPool
    listKind: HostPortPoolList
    plural: hostportpools
    shortNames:
    - hpp
    singular: hostportpool
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.ports
      name: Ports
      type: string
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.used
      name: Used
      type: integer
    - jsonPath: .status.free
      name: Free
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          HostPortPool is a named set of host ports from which pods request numbers.
          Every node that the pool selects has the whole set to itself.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: PoolSpec defines a pool, in a HostPortPool and in the scheduler's
              configuration alike.
            properties:
              namespaceSelector:
                description: NamespaceSelector limits the pool to pods in matching
                  namespaces. The default is all namespaces.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: use the operator In or NotIn with values, or Exists or
                    DoesNotExist without
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    has(e.values) && size(e.values) > 0 ? e.operator in [''In'', ''NotIn'']
                    : e.operator in [''Exists'', ''DoesNotExist''])'
              nodeSelector:
                description: NodeSelector limits the pool to matching nodes. The default
                  is all nodes.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: |-
                        A label selector requirement is a selector that contains values, a key, and an operator that
                        relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: |-
                            operator represents a key's relationship to a set of values.
                            Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: |-
                            values is an array of string values. If the operator is In or NotIn,
                            the values array must be non-empty. If the operator is Exists or DoesNotExist,
                            the values array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: |-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                      map is equivalent to an element of matchExpressions, whose key field is "key", the
                      operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-validations:
                - message: use the operator In or NotIn with values, or Exists or
                    DoesNotExist without
                  rule: '!has(self.matchExpressions) || self.matchExpressions.all(e,
                    has(e.values) && size(e.values) > 0 ? e.operator in [''In'', ''NotIn'']
                    : e.operator in [''Exists'', ''DoesNotExist''])'
              ports:
                description: |-
                  Ports lists ports and ranges with commas between, such as "10000-14999,16000".
                  They serve every protocol.
                maxLength: 16384
                type: string
                x-kubernetes-validations:
                - message: the limit is 16384 bytes
                  rule: size(bytes(self)) <= 16384
                - message: write N or N-M with commas between, such as 10000-14999,16000
                  rule: self.matches(r'^[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*(-[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*)?(,[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*(-[\s\v\x85\pZ]*[0-9]+[\s\v\x85\pZ]*)?)*,?[\s\v\x85\pZ]*$')
                - message: ports run from 1 to 65535
                  rule: self.findAll('[0-9]+').all(n, double(n) >= 1.0 && double(n)
                    <= 65535.0)
                - message: 'a range is reversed: write its lower port first'
                  rule: '[self.findAll(''[0-9]+|-'')].all(words, words.all(i, word,
                    word != ''-'' || i == 0 || i == size(words) - 1 || words[i-1]
                    == ''-'' || words[i+1] == ''-'' || double(words[i-1]) <= double(words[i+1])))'
            required:
            - ports
            type: object
          status:
            description: PoolStatus is the pool's use, as the controller last saw
              it.
            properties:
              conditions:
                description: Conditions has one entry, Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              free:
                description: Free is the number of ports that are free in every protocol,
                  summed over those nodes.
                format: int64
                type: integer
              nodes:
                description: Nodes is the number of nodes that offer the pool.
                format: int32
                type: integer
              used:
                description: Used is the number of ports that pods hold or claims
                  keep in any protocol, summed over those nodes.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: 'a pool''s name is a DNS label: use up to 63 lower-case letters,
            digits and inner hyphens'
          rule: self.metadata.name.matches('^[-a-z0-9]{1,63}$')
    served: true
    storage: true
    subresources:
      status: {}

---
# Source: hostport-scheduler/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: 0.3.0
  name: hostportleaders.hostports.dev
spec:
  group: hostports.dev
  names:
    kind: HostPortLeader
    listKind: HostPortLeaderList
    plural: hostportleaders
    singular: hostportleader
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .holder
      name: Holder
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          HostPortLeader repeats the holder of the scheduler's Lease, under that Lease's namespace and name, for the
          admission policy that refuses a former leader's binds. The leading scheduler writes it. Do not edit it.

          The policy cannot read the Lease itself: once the last policy that reads a built-in
          kind is deleted, an API server stops updating its copy of that kind until it restarts.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          holder:
            description: Holder is the identity of the scheduler process that leads.
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
        required:
        - holder
        type: object
    served: true
    storage: true
    subresources: {}

---
# Source: hostport-scheduler/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: 0.3.0
  name: hostportclaims.hostports.dev
spec:
  group: hostports.dev
  names:
    kind: HostPortClaim
    listKind: HostPortClaimList
    plural: hostportclaims
    shortNames:
    - hpc
    singular: hostportclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.node
      name: Node
      type: string
    - jsonPath: .status.ports
      name: Ports
      type: string
    - jsonPath: .status.awaySince
      name: Away
      type: date
    - jsonPath: .spec.ttl
      name: TTL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          HostPortClaim keeps a node's ports for the pod of the same name while that pod is away,
          and brings the pod back to them. The controller writes one for each bound pod whose
          requests have the option keep. Deleting it gives the ports up.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ClaimSpec is what a claim keeps, and for how long.
            properties:
              node:
                description: Node is the node that the pod was last bound to.
                minLength: 1
                type: string
              nodeWait:
                description: NodeWait is how long the pod waits for this node before
                  it takes another. The default is ten minutes.
                pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                type: string
              ports:
                description: Ports are those of the pod's assigned ports that have
                  the option keep.
                items:
                  description: ClaimedPort is the answer that one request was given.
                  properties:
                    count:
                      description: Count is the number of ports.
                      format: int32
                      minimum: 1
                      type: integer
                    name:
                      description: Name is the request's.
                      type: string
                    pool:
                      description: Pool is the pool that the ports came from.
                      type: string
                    port:
                      description: Port is the first of Count consecutive ports.
                      format: int32
                      minimum: 1
                      type: integer
                    protocols:
                      description: Protocols are those in which the ports are kept.
                      items:
                        description: Protocol defines network protocols supported
                          for things like container ports.
                        enum:
                        - TCP
                        - UDP
                        - SCTP
                        type: string
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: set
                  required:
                  - count
                  - name
                  - pool
                  - port
                  - protocols
                  type: object
                  x-kubernetes-validations:
                  - message: the block runs past 65535
                    rule: self.port + self.count <= 65536
                maxItems: 64
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              ttl:
                description: TTL is how long the claim lasts once the pod is away.
                pattern: ^([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h)){1,3}$
                type: string
            required:
            - node
            - ports
            - ttl
            type: object
            x-kubernetes-map-type: atomic
          status:
            description: ClaimStatus is what the controller last saw of the pod.
            properties:
              awaySince:
                description: AwaySince is when the controller found the pod gone.
                  It is absent while the pod exists, also if that waits for a node.
                format: date-time
                type: string
              ports:
                description: Ports is spec.ports as text, for kubectl's table.
                type: string
            type: object
            x-kubernetes-map-type: atomic
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}

---
# Source: hostport-scheduler/templates/agent-rbac.yaml
# RBAC cannot say "its own node", so the policy agent.hostports.dev narrows the writes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-agent
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
rules:
- {apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch]}
# An agent that does not forward needs pods/status to close the gates that an earlier one opened.
- {apiGroups: [""], resources: [nodes, pods/status], verbs: [patch]}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
# The policy controller.hostports.dev narrows the writes to slices, nodes, pods, Secrets and webhooks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-controller
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
rules:
- {apiGroups: [""], resources: [namespaces, nodes, pods, services], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch, create, update, delete]}
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [get, list, watch, create]}
- {apiGroups: [hostports.dev], resources: [hostportpools/status], verbs: [patch, update]}
- {apiGroups: [hostports.dev], resources: [hostportpoolsummaries], verbs: [get, list, watch, create, update]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [zz-hostport-controller], verbs: [list, watch, patch]}
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: [list, watch, create, update, delete]}
- {apiGroups: [apps], resources: [statefulsets], verbs: [get]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
# These outlast capacity.enabled and agent.enabled, because resources then have to be withdrawn, and gates closed.
- {apiGroups: [""], resources: [nodes, nodes/status, pods/status], verbs: [patch]}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-claims-edit
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: ["delete","deletecollection"]}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-claims-view
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: ["get","list","watch"]}

---
# Source: hostport-scheduler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-scheduler
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
rules:
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [list, watch]}
# To write a claim that the controller has missed.
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: [get, list, watch, create, update]}
# To tell the fencing policy who leads.
- {apiGroups: [hostports.dev], resources: [hostportleaders], verbs: [get, create, update]}
# To withdraw a dead pod's endpoint before its port is given again.
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch, delete]}
# The rest is what kube-scheduler needs. Its own role is not used, because that
# would also grant the default scheduler's lease.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete]}
- {apiGroups: [""], resources: [pods/binding], verbs: [create]}
- {apiGroups: [""], resources: [pods/status], verbs: [patch, update]}
- {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, update]}
- {apiGroups: [""], resources: [namespaces, nodes, replicationcontrollers, services], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [get, list, watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
# Volumes.
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [get, list, watch, patch, update]}
- {apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments], verbs: [get, list, watch]}
# Devices.
- {apiGroups: [resource.k8s.io], resources: [deviceclasses, devicetaintrules, resourceslices], verbs: [get, list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get, list, watch, create, patch, update, delete]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims/binding, resourceclaims/status], verbs: [patch, update]}
- {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
# Gangs, where the features GenericWorkload and CompositePodGroup are on.
- {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups, podgroups], verbs: [get, list, watch]}
- {apiGroups: [scheduling.k8s.io], resources: [compositepodgroups/status, podgroups/status], verbs: [patch, update]}
# Checking who asks for metrics.
- {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
- {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}

---
# Source: hostport-scheduler/templates/rbac.yaml
# Bind this to the people who should see the pools.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-pool-viewer
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [get, list, watch]}

---
# Source: hostport-scheduler/templates/status.yaml
# All that "kubectl hostports status --read-only" reads.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-status
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
rules:
- {apiGroups: [""], resources: [nodes, pods, resourcequotas], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [hostport-scheduler], verbs: [get]}
- {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [get, list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["hostport-controller","hostport-scheduler"], verbs: [get, list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {apiGroups: [hostports.dev], resources: [hostportclaims, hostportleaders, hostportpools], verbs: [get, list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], resourceNames: [zz-hostport-controller], verbs: [get]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingadmissionpolicies, mutatingadmissionpolicybindings, validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [list]

---
# Source: hostport-scheduler/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-agent
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-agent}
subjects:
- {kind: ServiceAccount, name: hostport-agent, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-controller
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-controller}
subjects:
- {kind: ServiceAccount, name: hostport-controller, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-scheduler
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-scheduler}
subjects:
- {kind: ServiceAccount, name: hostport-scheduler, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/status.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-status
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-status}
subjects:
- {kind: ServiceAccount, name: hostport-status, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
rules:
# RBAC cannot limit create to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [hostport-controller], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [create]}
- {apiGroups: [""], resources: [secrets], resourceNames: [hostport-controller-tls], verbs: [list, watch, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [hostport-controller], verbs: [get, list, watch, patch]}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
# The webhook hands a pod to our scheduler only while that leads.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostport-scheduler-lease-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["hostport-scheduler"], verbs: [list, watch]}

---
# Source: hostport-scheduler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostport-scheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
rules:
# RBAC cannot limit create to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: ["hostport-scheduler"], verbs: [get, update]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [extension-apiserver-authentication], verbs: [get, list, watch]}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-controller}
subjects:
- {kind: ServiceAccount, name: hostport-controller, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostport-scheduler-lease-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-scheduler-lease-reader}
subjects:
- {kind: ServiceAccount, name: hostport-controller, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostport-scheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-scheduler}
subjects:
- {kind: ServiceAccount, name: hostport-scheduler, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/controller.yaml
apiVersion: v1
kind: Service
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  selector: {app.kubernetes.io/name: hostport-controller}
  ports:
  - {name: webhook, port: 443, targetPort: webhook}

---
# Source: hostport-scheduler/templates/monitoring.yaml
apiVersion: v1
kind: Service
metadata:
  name: hostport-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hostport-scheduler
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: hostport-scheduler}
  ports:
  - {name: https, port: 10259, targetPort: https}

---
# Source: hostport-scheduler/templates/agent-wiper.yaml
# Removes the forwarding rules from a node on which an agent has forwarded, once forwarding is off. It has a pod only
# on such a node, and only until the controller has seen that pod ready and removed the label hostports.dev/has-rules.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hostport-rules-cleanup
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-rules-cleanup}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostport-rules-cleanup
        app.kubernetes.io/part-of: hostport-scheduler
        app.kubernetes.io/version: "0.3.0"
    spec:
      nodeSelector: {hostports.dev/has-rules: "true"}
      affinity:
        # An agent that still forwards would write the rules back, so the pod waits for it to stop.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels: {app.kubernetes.io/name: hostport-agent}
              matchExpressions: [{key: app.kubernetes.io/component, operator: NotIn, values: [reporter]}]
      tolerations: [{operator: Exists}]
      priorityClassName: "system-node-critical"
      hostNetwork: true
      automountServiceAccountToken: false
      securityContext:
        runAsUser: 0
        seccompProfile: {type: RuntimeDefault}
      # The agent that reports has the health port, so an init container's end is what makes this pod ready.
      initContainers:
      - name: cleanup
        image: "localhost/hostport-agent:0.3.0"
        imagePullPolicy: IfNotPresent
        args: [cleanup, --kernel-only]
        resources: {"requests":{"cpu":"10m","memory":"64Mi"}}
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL], add: [NET_ADMIN]}
      containers:
      - name: done
        image: "localhost/hostport-agent:0.3.0"
        imagePullPolicy: IfNotPresent
        args: [pause]
        resources: {"requests":{"cpu":"10m","memory":"64Mi"}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}

---
# Source: hostport-scheduler/templates/agent.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hostport-agent
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hostport-agent
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-agent}
  # The forwards outlive the agent, so many nodes can be updated at once.
  updateStrategy:
    rollingUpdate: {maxUnavailable: "10%"}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostport-agent
        app.kubernetes.io/component: reporter
        app.kubernetes.io/part-of: hostport-scheduler
        app.kubernetes.io/version: "0.3.0"
    spec:
      serviceAccountName: hostport-agent
      priorityClassName: "system-node-critical"
      hostNetwork: true
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: agent
        image: "localhost/hostport-agent:0.3.0"
        imagePullPolicy: IfNotPresent
        args:
        - --forward=false
        - --node-name=$(NODE_NAME)
        - --listen-address=[$(NODE_IP)]:9781
        - --v=2
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        - name: NODE_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        ports:
        - {name: metrics, containerPort: 9781}
        startupProbe:
          httpGet: {path: /healthz, port: metrics}
          periodSeconds: 1
          timeoutSeconds: 5
          failureThreshold: 120
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 15
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 15
        resources:
          requests:
            cpu: 10m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists

---
# Source: hostport-scheduler/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
    app.kubernetes.io/name: hostport-controller
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-controller}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostport-controller
        app.kubernetes.io/part-of: hostport-scheduler
        app.kubernetes.io/version: "0.3.0"
    spec:
      serviceAccountName: hostport-controller
      priorityClassName: "system-cluster-critical"
      imagePullSecrets: []
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"effect":"NoSchedule","key":"node-role.kubernetes.io/control-plane","operator":"Exists"}]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      hostNetwork: false
      containers:
      - name: controller
        image: "localhost/hostport-scheduler:0.3.0"
        imagePullPolicy: IfNotPresent
        command: [/controller]
        resources: {"requests":{"cpu":"20m","memory":"64Mi"}}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        args:
        - --listen-address=:9782
        - --webhook-address=:10250
        - --lease-namespace=kube-system
        - --scheduler-name=hostport-scheduler
        - --scheduler-lease=hostport-scheduler
        - "--scheduler-args={\"addressPreference\":[\"ExternalIP\",\"ExternalDNS\",\"InternalIP\",\"InternalDNS\",\"Hostname\"],\"nodePortRange\":\"30000-32767\",\"poolSource\":\"API\",\"reuseDelay\":\"60s\"}"
        - "--default-pool=20000-29999"
        - --mutate=true
        - --validate=true
        - --static-ports=Avoid
        - --probes=true
        - "--helper-image=localhost/hostport-agent:0.3.0"
        - --helper-pull-policy=IfNotPresent
        - --claims=true
        - --claim-ttl=1h
        - --claim-node-wait=10m
        - --claim-max-away-ports=1000
        - --capacity=false
        - --v=2
        ports:
        - {name: metrics, containerPort: 9782}
        - {name: webhook, containerPort: 10250}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 15
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 15
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: hostport-controller}

---
# Source: hostport-scheduler/templates/scheduler.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostport-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hostport-scheduler
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-scheduler}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostport-scheduler
        app.kubernetes.io/part-of: hostport-scheduler
        app.kubernetes.io/version: 0.3.0
      annotations:
        checksum/config: 226fa4b2ea05436b8b6ecf16d50919e855f8dbd753b612b78d6e64c801ce0e04
    spec:
      serviceAccountName: hostport-scheduler
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: scheduler
        image: "localhost/hostport-scheduler:0.3.0"
        imagePullPolicy: IfNotPresent
        args:
        - --config=/etc/hostport-scheduler/config.yaml
        - --v=2
        env:
        # Under a tight limit, the scheduler collects its garbage sooner.
        - name: GOMEMLIMIT
          valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: "1"}}
        ports:
        - {name: https, containerPort: 10259}
        # A standby fills no caches, so it never passes /readyz.
        startupProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          periodSeconds: 2
          timeoutSeconds: 5
          failureThreshold: 90
        livenessProbe:
          httpGet: {path: /livez, port: https, scheme: HTTPS}
          timeoutSeconds: 15
        readinessProbe:
          httpGet: {path: /healthz, port: https, scheme: HTTPS}
          timeoutSeconds: 15
        resources:
          requests:
            cpu: 100m
            memory: 256Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
        volumeMounts:
        - {name: config, mountPath: /etc/hostport-scheduler, readOnly: true}
      volumes:
      - name: config
        configMap: {name: hostport-scheduler}
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - effect: NoSchedule
        key: node-role.kubernetes.io/control-plane
        operator: Exists
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            podAffinityTerm:
              topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: hostport-scheduler}

---
# Source: hostport-scheduler/templates/webhooks.yaml
# The API server calls webhooks in the order of these objects' names, and ours must see what the others add.
# No object matches two of these. The controller adds the caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: zz-hostport-controller
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
  # AKS would otherwise rewrite the selectors, to keep the webhooks out of kube-system.
  annotations: {admissions.enforcer/disabled: "true"}
webhooks:
- name: requests.hostport-controller.hostports.dev
  failurePolicy: Fail
  timeoutSeconds: 10
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  clientConfig:
    service: {namespace: "kube-system", name: hostport-controller, port: 443}
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
  matchConditions:
  - name: concerns-host-ports
    expression: "has(object.metadata.annotations) && (size(object.metadata.annotations) > 256 && object.spec.containers[?0].?env.hasValue() && 'request.hostports.dev/' + object.spec.containers[0].env[0].name.lowerAscii().replace('_', '-').replace('hostport-', '', 1) in object.metadata.annotations || has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((?i:request[.]hostports[.]dev/))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:request[.]hostports[.]dev/))')))))"
- name: pods.hostport-controller.hostports.dev
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  clientConfig:
    service: {namespace: "kube-system", name: hostport-controller, port: 443}
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
  matchConditions:
  - name: concerns-host-ports
    expression: "!(has(object.metadata.annotations) && (size(object.metadata.annotations) > 256 && object.spec.containers[?0].?env.hasValue() && 'request.hostports.dev/' + object.spec.containers[0].env[0].name.lowerAscii().replace('_', '-').replace('hostport-', '', 1) in object.metadata.annotations || has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((?i:request[.]hostports[.]dev/))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:request[.]hostports[.]dev/))')))))) && (!(object.spec.schedulerName == 'hostport-scheduler' && !has(object.spec.nodeName)) && (has(object.spec.containers) && object.spec.containers.exists(c, has(c.ports) && (has(object.spec.hostNetwork) || c.ports.exists(p, has(p.hostPort)))) || has(object.spec.initContainers) && object.spec.initContainers.exists(c, has(c.ports) && (has(object.spec.hostNetwork) || c.ports.exists(p, has(p.hostPort))))) || !has(object.metadata.ownerReferences) && [object.metadata].exists(meta, has(meta.annotations) && (size(meta.annotations) <= 256 ? meta.annotations.exists(key, key.matches('^((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))')) : ['%s'.format([meta.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('host') - 320, 0].max(), [lower.lastIndexOf('host') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))')))) || has(meta.labels) && (size(meta.labels) <= 256 ? meta.labels.exists(key, key.matches('^((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))')) : ['%s'.format([meta.labels])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('host') - 320, 0].max(), [lower.lastIndexOf('host') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))')))))) && !(request.namespace == 'kube-system' && object.metadata.?labels[?'app.kubernetes.io/part-of'].orValue('') == 'hostport-scheduler')"
- name: workloads.hostport-controller.hostports.dev
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  clientConfig:
    service: {namespace: "kube-system", name: hostport-controller, port: 443}
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  rules:
  - {apiGroups: ["apps"], apiVersions: [v1], operations: [CREATE,UPDATE], resources: [daemonsets,deployments,replicasets,statefulsets], scope: "*"}
  - {apiGroups: ["batch"], apiVersions: [v1], operations: [CREATE,UPDATE], resources: [cronjobs,jobs], scope: "*"}
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE,UPDATE], resources: [replicationcontrollers], scope: "*"}
  matchConditions:
  - name: concerns-host-ports
    expression: "!(request.kind.kind == 'ReplicaSet' && has(object.metadata.ownerReferences)) && [request.kind.kind == 'CronJob' ? object.spec.jobTemplate.spec.template : object.spec.template].exists(pod, [object.metadata, ?object.spec.?jobTemplate.?metadata, ?pod.?metadata].exists(meta, has(meta.annotations) && (size(meta.annotations) <= 256 ? meta.annotations.exists(key, key.matches('^((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))')) : ['%s'.format([meta.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('host') - 320, 0].max(), [lower.lastIndexOf('host') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))')))) || has(meta.labels) && (size(meta.labels) <= 256 ? meta.labels.exists(key, key.matches('^((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))')) : ['%s'.format([meta.labels])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('host') - 320, 0].max(), [lower.lastIndexOf('host') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:[^\" ]*(host-?ports?[./]|req[a-z]*[.-]host)))'))))) || (has(pod.spec.containers) && pod.spec.containers.exists(c, has(c.ports) && (has(pod.spec.hostNetwork) || c.ports.exists(p, has(p.hostPort)))) || has(pod.spec.initContainers) && pod.spec.initContainers.exists(c, has(c.ports) && (has(pod.spec.hostNetwork) || c.ports.exists(p, has(p.hostPort)))))) && !(request.namespace == 'kube-system' && object.metadata.?labels[?'app.kubernetes.io/part-of'].orValue('') == 'hostport-scheduler')"
- name: services.hostport-controller.hostports.dev
  failurePolicy: Fail
  timeoutSeconds: 10
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  clientConfig:
    service: {namespace: "kube-system", name: hostport-controller, port: 443}
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE,UPDATE], resources: [services], scope: "*"}
  matchConditions:
  - name: concerns-host-ports
    expression: "(has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((?i:hostports[.]dev/target-ports)(\"|$))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:hostports[.]dev/target-ports)(\"|$))')))) && object.spec.?ports.orValue([]).exists(p, type(p.targetPort) != string) || oldObject != null && has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((?i:hostports[.]dev/selector)(\"|$))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:hostports[.]dev/selector)(\"|$))')))) && (has(oldObject.spec.selector) || !(has(oldObject.metadata.annotations) && (size(oldObject.metadata.annotations) <= 256 ? oldObject.metadata.annotations.exists(key, key.matches('^((?i:hostports[.]dev/selector)(\"|$))')) : ['%s'.format([oldObject.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]\"[^\"]*host-?port[^\"]*\"?').join('').matches('[{ ]\"((?i:hostports[.]dev/selector)(\"|$))'))))))) && (oldObject == null || object.spec != oldObject.spec || object.metadata.?annotations != oldObject.metadata.?annotations)"
- name: new-pools.hostport-controller.hostports.dev
  failurePolicy: Ignore
  timeoutSeconds: 3
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  clientConfig:
    service: {namespace: "kube-system", name: hostport-controller, port: 443}
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  rules:
  - {apiGroups: ["hostports.dev"], apiVersions: [v1alpha1], operations: [CREATE], resources: [hostportpools], scope: "*"}
  matchConditions:
  - name: concerns-host-ports
    expression: "true"
- name: pools.hostport-controller.hostports.dev
  failurePolicy: Fail
  timeoutSeconds: 10
  admissionReviewVersions: [v1]
  sideEffects: None
  reinvocationPolicy: IfNeeded
  clientConfig:
    service: {namespace: "kube-system", name: hostport-controller, port: 443}
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  rules:
  - {apiGroups: ["hostports.dev"], apiVersions: [v1alpha1], operations: [UPDATE], resources: [hostportpools], scope: "*"}
  matchConditions:
  - name: concerns-host-ports
    expression: "object.spec != oldObject.spec"

---
# Source: hostport-scheduler/templates/policy-node-capacity.yaml
# A kubelet that registers again with an empty device-plugins directory sets every extended resource
# to zero, and then kills the running pods that request one. Ours stay as they were. The policy is there
# with capacity off too, because nodes then still advertise what a waiting pod requests.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: node-capacity.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status], scope: "*"}
  matchConditions:
  - name: zeroes-one-of-our-resources
    expression: >-
      dyn(object).?status.?capacity.orValue({}).exists(name, amount, string(amount) == '0' && name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'))
      || dyn(object).?status.?allocatable.orValue({}).exists(name, amount, string(amount) == '0' && name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'))
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        dyn(oldObject).?status.?capacity.orValue({}).transformList(name, amount,
        name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/') && string(dyn(object).?status.?capacity[?name].orValue('')) == '0',
        JSONPatch{op: 'replace', path: '/status/capacity/' + jsonpatch.escapeKey(name), value: string(amount)})
        + dyn(oldObject).?status.?allocatable.orValue({}).transformList(name, amount,
        name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/') && string(dyn(object).?status.?allocatable[?name].orValue('')) == '0',
        JSONPatch{op: 'replace', path: '/status/allocatable/' + jsonpatch.escapeKey(name), value: string(amount)})

---
# Source: hostport-scheduler/templates/policy-node-capacity.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: node-capacity.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: node-capacity.hostports.dev

---
# Source: hostport-scheduler/templates/agent-policy.yaml
# Confines each agent to its own keys, on its own node and that node's pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agent.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    # The defaults are written out, or Argo CD would show a difference for ever.
    # Equivalent would also match the event that a scheduler sends for every pod, in a group that agents cannot write.
    matchPolicy: Exact
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [events, nodes, pods/status], scope: "*"}
  matchConditions:
  - name: from-an-agent
    expression: request.userInfo.username == 'system:serviceaccount:kube-system:hostport-agent'
  variables:
  # The API server takes this from the pod that the token was issued for.
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  - name: kind
    expression: request.kind.kind
  validations:
  - expression: >-
      variables.node != '' && (
      variables.kind == 'Node' ? request.name == variables.node :
      variables.kind == 'Pod' ? dyn(oldObject).spec.?nodeName.orValue('') == variables.node :
      [dyn(object), dyn(oldObject)].all(event, event == null ||
      event.?source.?host.orValue('') == variables.node && event.?source.?component.orValue('') == 'hostport-agent'))
    message: an agent may write only to its own node, that node's pods and its own events
    reason: Forbidden
  - expression: >-
      variables.kind != 'Node' ||
      dyn(object).?spec.orValue({}).transformMap(key, value, !(key in []), value) == dyn(oldObject).?spec.orValue({}).transformMap(key, value, !(key in []), value) &&
      dyn(object).?metadata.orValue({}).transformMap(key, value, !(key in ["labels","annotations","managedFields"]), value) == dyn(oldObject).?metadata.orValue({}).transformMap(key, value, !(key in ["labels","annotations","managedFields"]), value) &&
      dyn(object).metadata.?labels.orValue({}).transformMap(key, value, !(key in ["hostports.dev/forwarding","hostports.dev/has-rules"]), value) == dyn(oldObject).metadata.?labels.orValue({}).transformMap(key, value, !(key in ["hostports.dev/forwarding","hostports.dev/has-rules"]), value) &&
      dyn(object).metadata.?annotations.orValue({}).transformMap(key, value, !(key in ["hostports.dev/listening","hostports.dev/agent","hostports.dev/forwarding-mode"]), value) == dyn(oldObject).metadata.?annotations.orValue({}).transformMap(key, value, !(key in ["hostports.dev/listening","hostports.dev/agent","hostports.dev/forwarding-mode"]), value)
    message: an agent may change only the labels forwarding and has-rules, and the annotations listening, agent and forwarding-mode, all under hostports.dev/
    reason: Forbidden
  - expression: >-
      variables.kind != 'Pod' ||
      dyn(object).?metadata.orValue({}).transformMap(key, value, !(key in ["managedFields"]), value) == dyn(oldObject).?metadata.orValue({}).transformMap(key, value, !(key in ["managedFields"]), value) &&
      dyn(object).?status.orValue({}).transformMap(key, value, !(key in ["conditions"]), value) == dyn(oldObject).?status.orValue({}).transformMap(key, value, !(key in ["conditions"]), value) &&
      dyn(object).status.?conditions.orValue([]).filter(c, c.type != 'hostports.dev/forwarded') ==
      dyn(oldObject).status.?conditions.orValue([]).filter(c, c.type != 'hostports.dev/forwarded')
    message: an agent may change only the condition hostports.dev/forwarded
    reason: Forbidden
  - expression: >-
      variables.kind != 'Node' ||
      object.metadata.?labels[?'hostports.dev/forwarding'] in [optional.none(), oldObject.metadata.?labels[?'hostports.dev/forwarding']] &&
      object.metadata.?annotations[?'hostports.dev/agent'] in [optional.none(), oldObject.metadata.?annotations[?'hostports.dev/agent']]
    message: while agent.enabled is off, an agent may only remove the label hostports.dev/forwarding and the annotation hostports.dev/agent
    reason: Forbidden
  - expression: >-
      variables.kind != 'Pod' ||
      dyn(object).status.?conditions.orValue([]).all(c, c.type != 'hostports.dev/forwarded' || c.status == 'False')
    message: while agent.enabled is off, an agent may only close a gate
    reason: Forbidden

---
# Source: hostport-scheduler/templates/controller-policy.yaml
# Narrows the rights of the controller, and the scheduler's right to delete slices, where RBAC cannot.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: controller.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status, pods/status], scope: "*"}
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets], scope: "*"}
    - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [mutatingwebhookconfigurations], scope: "*"}
    - {apiGroups: [discovery.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [endpointslices], scope: "*"}
  matchConditions:
  - name: from-us-and-not-our-own-slice
    expression: >-
      request.kind.kind != 'EndpointSlice' ? request.userInfo.username == "system:serviceaccount:kube-system:hostport-controller" :
      request.userInfo.username in ["system:serviceaccount:kube-system:hostport-controller","system:serviceaccount:kube-system:hostport-scheduler"] &&
      [dyn(object), dyn(oldObject)].exists(slice, slice != null &&
      slice.metadata.?labels[?'endpointslice.kubernetes.io/managed-by'].orValue('') != 'controller.hostports.dev') &&
      (request.userInfo.username == "system:serviceaccount:kube-system:hostport-controller" ||
      !authorizer.group('discovery.k8s.io').resource('endpointslices').namespace(request.namespace).check('update').allowed())
  validations:
  - expression: request.kind.kind != 'EndpointSlice'
    message: the controller and the scheduler may write only their own EndpointSlices
    reason: Forbidden
  - expression: >-
      request.kind.kind != 'MutatingWebhookConfiguration' ||
      dyn(object).?webhooks.orValue([]).map(w, w.transformMap(key, value, key != 'clientConfig', value)) ==
      dyn(oldObject).?webhooks.orValue([]).map(w, w.transformMap(key, value, key != 'clientConfig', value))
    message: the controller may change only the clientConfig of its webhooks
    reason: Forbidden
  # A Secret of another type could be filled with a ServiceAccount's token.
  - expression: request.kind.kind != 'Secret' || request.name == 'hostport-controller-tls' && dyn(object).type == 'kubernetes.io/tls'
    message: the controller may create only the Secret of its certificate
    reason: Forbidden
  - expression: >-
      request.kind.kind != 'Node' ||
      dyn(object).?spec.orValue({}).transformMap(key, value, !(key in []), value) == dyn(oldObject).?spec.orValue({}).transformMap(key, value, !(key in []), value) &&
      dyn(object).?metadata.orValue({}).transformMap(key, value, !(key in ["labels","annotations","managedFields"]), value) == dyn(oldObject).?metadata.orValue({}).transformMap(key, value, !(key in ["labels","annotations","managedFields"]), value) &&
      dyn(object).metadata.?labels.orValue({}).transformMap(key, value, !(key in ["hostports.dev/forwarding","hostports.dev/has-rules"]), value) == dyn(oldObject).metadata.?labels.orValue({}).transformMap(key, value, !(key in ["hostports.dev/forwarding","hostports.dev/has-rules"]), value) &&
      dyn(object).metadata.?annotations.orValue({}).transformMap(key, value, !(key in ["hostports.dev/agent","hostports.dev/forwarding-mode"]), value) == dyn(oldObject).metadata.?annotations.orValue({}).transformMap(key, value, !(key in ["hostports.dev/agent","hostports.dev/forwarding-mode"]), value) &&
      dyn(object).metadata.?labels[?'hostports.dev/forwarding'] in [optional.none(), dyn(oldObject).metadata.?labels[?'hostports.dev/forwarding']] &&
      dyn(object).metadata.?labels[?'hostports.dev/has-rules'] in [optional.none(), dyn(oldObject).metadata.?labels[?'hostports.dev/has-rules']] &&
      dyn(object).metadata.?annotations[?'hostports.dev/forwarding-mode'] in [optional.none(), dyn(oldObject).metadata.?annotations[?'hostports.dev/forwarding-mode']] &&
      dyn(object).?status.orValue({}).transformMap(key, value, !(key in ["capacity","allocatable"]), value) == dyn(oldObject).?status.orValue({}).transformMap(key, value, !(key in ["capacity","allocatable"]), value) &&
      dyn(object).?status.?capacity.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount) == dyn(oldObject).?status.?capacity.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount) &&
      dyn(object).?status.?allocatable.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount) == dyn(oldObject).?status.?allocatable.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount)
    message: on a node, the controller may only write the hostports.dev resources, remove what an agent has said of its forwarding, and change the annotation hostports.dev/agent
    reason: Forbidden
  - expression: >-
      request.kind.kind != 'Pod' ||
      dyn(object).?metadata.orValue({}).transformMap(key, value, !(key in ["managedFields"]), value) == dyn(oldObject).?metadata.orValue({}).transformMap(key, value, !(key in ["managedFields"]), value) &&
      dyn(object).?status.orValue({}).transformMap(key, value, !(key in ["conditions"]), value) == dyn(oldObject).?status.orValue({}).transformMap(key, value, !(key in ["conditions"]), value) &&
      dyn(object).status.?conditions.orValue([]).filter(c, c.type != 'hostports.dev/forwarded' || c.status == 'True') ==
      dyn(oldObject).status.?conditions.orValue([]).filter(c, c.type != 'hostports.dev/forwarded')
    message: on a pod, the controller may only close the gate hostports.dev/forwarded
    reason: Forbidden

---
# Source: hostport-scheduler/templates/controller-policy.yaml
# Keeps even a namespace's administrator from forging or prolonging a claim. The garbage collector changes only metadata.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: claims.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [hostports.dev], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [hostportclaims], scope: "*"}
  matchConditions:
  - name: not-from-the-controller-or-the-scheduler
    expression: "!(request.userInfo.username in ['system:serviceaccount:kube-system:hostport-controller','system:serviceaccount:kube-system:hostport-scheduler'])"
  validations:
  - expression: request.operation == 'UPDATE' && dyn(object).spec == dyn(oldObject).spec && dyn(object).?status == dyn(oldObject).?status
    message: "only the controller and the scheduler write a HostPortClaim: add the option keep to the pod's request"
    reason: Forbidden

---
# Source: hostport-scheduler/templates/policy-assignments.yaml
# Lets a new pod have the scheduler's annotations only where its bind will overwrite them all, as with a pod from a backup.
# It also catches a request that another webhook has added after ours had its turn.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: requests.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
  matchConditions:
  - name: has-assignments-or-bypasses-the-scheduler
    expression: >-
      object.spec.schedulerName == 'hostport-scheduler' && !has(object.spec.nodeName) ?
      has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]"[^"]*host-?port[^"]*"?').join('').matches('[{ ]"((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$))')))) :
      has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]"[^"]*host-?port[^"]*"?').join('').matches('[{ ]"((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$))'))))
  validations:
  - expression: >-
      has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((?i:request[.]hostports[.]dev/))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]"[^"]*host-?port[^"]*"?').join('').matches('[{ ]"((?i:request[.]hostports[.]dev/))')))) &&
      object.metadata.annotations.all(key, !key.matches('^(last-)?port[.]hostports[.]dev/') || 'request.hostports.dev/' + key.split('/')[1] in object.metadata.annotations)
    message: "the pod has a hostports.dev annotation that is written by the scheduler, and no request asks for it: remove it"
  - expression: object.spec.schedulerName == 'hostport-scheduler' && !has(object.spec.nodeName)
    message: "only one scheduler answers request.hostports.dev/ annotations, also those that a webhook adds: set schedulerName to hostport-scheduler, and no nodeName"

---
# Source: hostport-scheduler/templates/policy-assignments.yaml
# Freezes requests and assignments once a pod exists. The scheduler needs no
# exemption, because a Binding is not an update.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: updates.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status], scope: "*"}
  # A kubelet's status updates stop here.
  matchConditions:
  - name: annotations-changed
    expression: object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})
  variables:
  - name: after
    expression: >-
      has(object.metadata.annotations) && (size(object.metadata.annotations) <= 256 ? object.metadata.annotations.exists(key, key.matches('^((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$)|hostports[.]dev/(replaced|told)("|$))')) : ['%s'.format([object.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]"[^"]*host-?port[^"]*"?').join('').matches('[{ ]"((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$)|hostports[.]dev/(replaced|told)("|$))')))) ?
      object.metadata.annotations.transformMap(key, value, size(key) > 17 && key.matches('^((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$)|hostports[.]dev/(replaced|told)("|$))'), value) : {}
  - name: before
    expression: >-
      has(oldObject.metadata.annotations) && (size(oldObject.metadata.annotations) <= 256 ? oldObject.metadata.annotations.exists(key, key.matches('^((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$)|hostports[.]dev/(replaced|told)("|$))')) : ['%s'.format([oldObject.metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]"[^"]*host-?port[^"]*"?').join('').matches('[{ ]"((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$)|hostports[.]dev/(replaced|told)("|$))')))) ?
      oldObject.metadata.annotations.transformMap(key, value, size(key) > 17 && key.matches('^((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$)|hostports[.]dev/(replaced|told)("|$))'), value) : {}
  validations:
  - expression: variables.before == variables.after
    message: "a pod's host port requests and assignments cannot be added, changed or removed: replace the pod"
    reason: Forbidden

---
# Source: hostport-scheduler/templates/policy-assignments.yaml
# A Binding's annotations are copied to its pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: bindings.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [bindings, pods/binding], scope: "*"}
  matchConditions:
  - name: not-from-the-scheduler-and-has-our-annotations
    expression: >-
      request.userInfo.username != "system:serviceaccount:kube-system:hostport-scheduler" &&
      has(dyn(object).metadata.annotations) && (size(dyn(object).metadata.annotations) <= 256 ? dyn(object).metadata.annotations.exists(key, key.matches('^((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$))')) : ['%s'.format([dyn(object).metadata.annotations])].exists(text, [text.lowerAscii()].exists(lower, text.substring([lower.indexOf('hostports.dev/') - 320, 0].max(), [lower.lastIndexOf('hostports.dev/') + 320, size(text)].min()).findAll('(?i)[{ ]"[^"]*host-?port[^"]*"?').join('').matches('[{ ]"((?i:request[.]hostports[.]dev/)|(last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)("|$))'))))
  validations:
  - expression: "false"
    message: "only system:serviceaccount:kube-system:hostport-scheduler may assign host ports"
    reason: Forbidden

---
# Source: hostport-scheduler/templates/policy-fencing.yaml
# Leader election does not stop a former leader's binds that are in flight. The scheduler names itself in the
# fieldManager of each Binding with host ports, and this policy compares that name with the HostPortLeader.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fencing.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  # The API server fetches the parameter before it looks at matchConditions, so
  # failing for want of it would stop every scheduler's binds.
  failurePolicy: Ignore
  paramKind: {apiVersion: hostports.dev/v1alpha1, kind: HostPortLeader}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding], scope: "*"}
  matchConditions:
  - name: from-another-leader
    expression: >-
      dyn(request).?options.?fieldManager.orValue('').startsWith('hostports-leader:') &&
      dyn(request).options.fieldManager != 'hostports-leader:' + params.holder && params.metadata.name == 'hostport-scheduler'
  validations:
  - expression: "false"
    message: the scheduler that sent this binding no longer holds the lease
    reason: Forbidden

---
# Source: hostport-scheduler/templates/agent-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: agent.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: agent.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/controller-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: controller.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: controller.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/controller-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: claims.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: claims.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/policy-assignments.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: requests.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: requests.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/policy-assignments.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: updates.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: updates.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/policy-assignments.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: bindings.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: bindings.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/policy-fencing.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: fencing.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.3.0"
spec:
  policyName: fencing.hostports.dev
  validationActions: [Deny]
  # Given a name, the API server would ask itself for a missing object on every request.
  paramRef:
    namespace: kube-system
    selector: {}
    parameterNotFoundAction: Allow
---
# "kubectl delete -f" with this file would delete the pools' CRD, and so every pool. Helm keeps the CRD by itself.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: keep-pools.hostports.dev
  labels: {app.kubernetes.io/part-of: hostport-scheduler}
spec:
  failurePolicy: Ignore
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - {apiGroups: [apiextensions.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [customresourcedefinitions], resourceNames: [hostportpools.hostports.dev], scope: "*"}
  validations:
  - expression: "false"
    message: "the CRD stays, because every HostPortPool would go with it: if you mean that, delete it again after uninstalling"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: keep-pools.hostports.dev
  labels: {app.kubernetes.io/part-of: hostport-scheduler}
spec:
  policyName: keep-pools.hostports.dev
  validationActions: [Deny]
