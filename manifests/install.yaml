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
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-scheduler}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"

---
# Source: hostport-scheduler/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostport-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"

---
# Source: hostport-scheduler/templates/scheduler.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: hostport-scheduler
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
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
        filter:
          enabled: [{name: NodeUnschedulable}, {name: NodeName}, {name: TaintToleration}, {name: NodeAffinity}, {name: HostPorts}]
        bind:
          enabled: [{name: HostPorts}]
      pluginConfig:
      - name: HostPorts
        args:
          poolSource: API
          reuseDelay: "60s"
          addressPreference: ["ExternalIP","ExternalDNS","InternalIP","InternalDNS","Hostname"]
          nodePortRange: "30000-32767"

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
    app.kubernetes.io/version: 0.2.0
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
            description: PoolStatus is the pool's use, as the leading scheduler last
              saw it.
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
                description: Used is the number of ports that pods hold in any protocol,
                  summed over those nodes.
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
    app.kubernetes.io/version: 0.2.0
  name: hostportpoolsummaries.hostports.dev
spec:
  group: hostports.dev
  names:
    kind: HostPortPoolSummary
    listKind: HostPortPoolSummaryList
    plural: hostportpoolsummaries
    singular: hostportpoolsummary
  scope: Cluster
  versions:
  - name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          HostPortPoolSummary says which HostPortPool has each port. The leading scheduler
          writes it for the admission policy on static ports, which would otherwise run once
          for every pool on every new pod. A cluster has one, named "cluster". Do not edit it.

          It is two short strings, because the API server takes it through JSON for every new pod.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          bitmap:
            description: |-
              Bitmap has a bit for each port from 0 to 65535, set if the port is in one of them. It is 256 pages
              with commas between. A page is 64 hexadecimal digits, or "-" if they are all 0, or "+" if they are all f.
            pattern: ^(([-+]|[0-9a-f]{64}),)+([-+]|[0-9a-f]{64})$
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
          pools:
            description: Pools lists the pools that serve, as in "media=10000-10009,16000
              tools=9000".
            type: string
        required:
        - bitmap
        type: object
        x-kubernetes-validations:
        - message: the only summary is named cluster, and the scheduler writes it
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true

---
# Source: hostport-scheduler/templates/crd.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: 0.2.0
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
          status:
            description: ClaimStatus is what the controller last saw of the pod.
            properties:
              awaySince:
                description: AwaySince is when the controller found no bound pod of
                  this name. It is absent while there is one.
                format: date-time
                type: string
              ports:
                description: Ports is spec.ports as text, for kubectl's table.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}

---
# Source: hostport-scheduler/templates/agent-check.yaml
# Lets the scheduler ask whether a node's agent runs, and withdraw the node's
# label if it does not. The policy below keeps it from any other change.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-agent-check
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
rules:
- {apiGroups: [""], resources: [nodes], verbs: [patch]}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
# The policy controller.hostports.dev narrows the writes to our own slices and resources.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-controller
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
rules:
- {apiGroups: [""], resources: [nodes, pods, services], verbs: [list, watch]}
- {apiGroups: [""], resources: [events], verbs: [create, patch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch, create, update, delete]}
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: [list, watch, create, update, delete]}
# These outlast capacity.enabled, because the resources then have to be withdrawn.
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [list, watch]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hostport-claims-edit
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
rules:
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [list, watch]}
- {apiGroups: [hostports.dev], resources: [hostportpools/status], verbs: [patch]}
- {apiGroups: [hostports.dev], resources: [hostportpoolsummaries], verbs: [get, create, update]}
- {apiGroups: [hostports.dev], resources: [hostportclaims], verbs: [list, watch]}
# To tell a pool that was deleted from one that went with its CRD.
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [hostportpools.hostports.dev], verbs: [get]}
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
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- {apiGroups: [hostports.dev], resources: [hostportpools], verbs: [get, list, watch]}

---
# Source: hostport-scheduler/templates/agent-check.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-agent-check
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-agent-check}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:serviceaccount:kube-system:hostport-scheduler"}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hostport-controller
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hostport-scheduler}
subjects:
- {kind: ServiceAccount, name: hostport-scheduler, namespace: "kube-system"}

---
# Source: hostport-scheduler/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
rules:
# RBAC cannot limit create to one name.
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [hostport-controller], verbs: [get, update]}

---
# Source: hostport-scheduler/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostport-scheduler
  namespace: kube-system
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-controller}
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
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hostport-scheduler}
subjects:
- {kind: ServiceAccount, name: hostport-scheduler, namespace: "kube-system"}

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
    app.kubernetes.io/version: "0.2.0"
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: hostport-scheduler}
  ports:
  - {name: https, port: 10259, targetPort: https}

---
# Source: hostport-scheduler/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hostport-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hostport-controller
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-controller}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostport-controller
        app.kubernetes.io/part-of: hostport-scheduler
        app.kubernetes.io/version: "0.2.0"
    spec:
      serviceAccountName: hostport-controller
      priorityClassName: "system-cluster-critical"
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
      - name: controller
        image: "localhost/hostport-scheduler:0.2.0"
        imagePullPolicy: IfNotPresent
        command: [/controller]
        args:
        - --listen-address=:9782
        - --lease-namespace=kube-system
        - "--scheduler-args={\"addressPreference\":[\"ExternalIP\",\"ExternalDNS\",\"InternalIP\",\"InternalDNS\",\"Hostname\"],\"nodePortRange\":\"30000-32767\",\"poolSource\":\"API\",\"reuseDelay\":\"60s\"}"
        - --claims=true
        - --claim-ttl=1h
        - --claim-max-away-ports=1000
        - --capacity=false
        - --v=2
        ports:
        - {name: metrics, containerPort: 9782}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 15
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 15
        resources:
          requests:
            cpu: 20m
            memory: 64Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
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
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: hostport-scheduler}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostport-scheduler
        app.kubernetes.io/part-of: hostport-scheduler
        app.kubernetes.io/version: 0.2.0
      annotations:
        checksum/config: 5fff9de5f12175b64a7fd391d3efc9c96d60ffee12ac4d5a8708dc4019e43f67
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
        image: "localhost/hostport-scheduler:0.2.0"
        imagePullPolicy: IfNotPresent
        args:
        - --config=/etc/hostport-scheduler/config.yaml
        - --v=2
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
            memory: 128Mi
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
# Source: hostport-scheduler/templates/policy-capacity.yaml
# A kubelet that registers again with an empty device-plugins directory sets every extended resource
# to zero, and then kills the running pods that request one. Ours stay as they were. The policy is there
# with capacity off too, because nodes then still advertise what a waiting pod requests.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: node-capacity.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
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
# Source: hostport-scheduler/templates/policy-defaults.yaml
# Fills in what a pod with requests needs, so that the annotation is all that its author writes.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: defaults.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  # Sidecars that a webhook adds get the variables too.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  # The API server runs a policy that has changed a pod once more, and a mutation takes the whole
  # pod through JSON even if it changes nothing. So the second run is skipped if nothing is missing.
  # The first never is, or a sidecar would get no second. It leaves a mark in the status, which
  # the server discards before it stores the pod. Nor is a pod with env or replaces skipped, since a
  # webhook may have undone those. The sizes keep this within CEL's cost limit.
  matchConditions:
  - name: has-requests-and-may-lack-defaults
    expression: >-
      has(object.metadata.annotations) && object.metadata.annotations.exists(key, (size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/'))) &&
      !(object.?status.?reason.orValue('') == 'HostPortDefaultsAdded' &&
      object.spec.schedulerName == 'hostport-scheduler' &&
      (object.spec.?hostNetwork.orValue(false) || object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'hostports.dev/forwarded')) &&
      size(object.metadata.annotations) <= 64 &&
      [object.spec.containers + object.spec.?initContainers.orValue([])].all(containers, size(containers) <= 10 &&
      containers.all(c, has(c.env) && size(c.env) <= 200 && [c.env.map(own, own.name)].all(taken,
      'HOSTPORT_ADDRESS' in taken && 'HOSTPORT_ADDRESS_IPV4' in taken && 'HOSTPORT_ADDRESS_IPV6' in taken &&
      object.metadata.annotations.all(key, value, !key.startsWith('request.hostports.dev/') ||
      [key.split('/')[1].upperAscii().replace('-', '_')].all(name, 'HOSTPORT_' + name in taken &&
      size(value) <= 256 && (!value.matches(r'(?i),[\s\v\x85\pZ]*(count|env|replaces)') ||
      'HOSTPORT_LAST_' + name in taken && !value.matches(r'(?i),[\s\v\x85\pZ]*(env|replaces)'))))))))
  variables:
  - name: pod
    expression: dyn(object)
  # Other names, and more than 64, are refused.
  - name: names
    expression: >-
      [variables.pod.?metadata.?annotations.orValue({}).filter(key, size(key) > 22 && key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
      .transformList(i, key, i < 64, key.split('/')[1])][0].sort()
  # For "HTTP/udp, count=2": {name, port: "http", protocols: ["UDP"], count: 2, pool: "default", replaces: "", env: ""}
  - name: parsed
    expression: >-
      variables.names.map(name, [string(variables.pod.metadata.annotations['request.hostports.dev/' + name])]
      .map(value, (size(value) > 256 ? '' : value).split(',', 12))
      .map(parts, [parts[0].lowerAscii().trim()].map(head, head.matches('^[0-9]*$') ? [head, 'tcp'] : head.contains('/') ? head.split('/', 2) : ['', head])
      .map(head, [parts.transformList(i, part, i > 0 && part.contains('='), part.split('=', 2)).map(pair, [pair[0].trim().lowerAscii(), pair[1].trim()])]
      .map(options, {
        'name': dyn(name), 'port': dyn(head[0].trim()),
        'protocols': dyn(['TCP', 'UDP', 'SCTP'].filter(protocol, head[1].contains(protocol.lowerAscii()))),
        'count': dyn([(options.map(option, option[0] == 'count', option[1]) + [''])[0]].map(count, count == '' ? 1 : (count.matches('^0*[0-9]{1,5}$') ? int(count) : 0))[0]),
        'pool': dyn([(options.map(option, option[0] == 'pool', option[1]) + [''])[0]].map(pool, pool == '' ? 'default' : pool)[0]),
        'replaces': dyn((options.map(option, option[0] == 'replaces', option[1]) + [''])[0].lowerAscii()),
        'env': dyn((options.map(option, option[0] == 'env', option[1]) + [''])[0])})[0])[0])[0])
  - name: onHost
    expression: variables.pod.spec.?hostNetwork.orValue(false) == true
  - name: anyReplaces
    expression: variables.names.exists(name, variables.pod.metadata.annotations['request.hostports.dev/' + name].matches(r'(?i),[\s\v\x85\pZ]*(replaces)'))
  # The containers and the sidecars, each as [JSON path, container].
  - name: lifelong
    expression: >-
      variables.pod.spec.containers.transformList(i, c, [dyn('/spec/containers/' + string(i)), dyn(c)]) +
      variables.pod.spec.?initContainers.orValue([]).transformList(i, c, c.?restartPolicy.orValue('') == 'Always', [dyn('/spec/initContainers/' + string(i)), dyn(c)])
  # The ports that the author declared, starting with those that an earlier run has removed, which have no path.
  - name: authored
    expression: >-
      (variables.onHost ? string(variables.pod.metadata.annotations[?'hostports.dev/replaced'].orValue('')) : '')
      .findAll('[-a-z0-9]*:[0-9]{1,5}/(TCP|UDP|SCTP)').map(entry, entry.replace('/', ':').split(':'))
      .map(entry, {'name': dyn(entry[0]), 'number': dyn(int(entry[1])), 'protocol': dyn(entry[2]), 'path': dyn(''), 'fixed': dyn(false)}) +
      [variables.lifelong.map(entry, entry[1].?ports.orValue([]).transformList(i, p, {
        'name': dyn(p.?name.orValue('')), 'number': dyn(p.?containerPort.orValue(0)), 'protocol': dyn(p.?protocol.orValue('TCP')),
        'path': dyn(string(entry[0]) + '/ports/' + string(i)), 'fixed': dyn(variables.onHost || p.?hostPort.orValue(0) != 0)}))][0].flatten()
  # Each request with the container port that it refers to, or 0, and with the entries of "authored" that it replaces.
  - name: resolved
    expression: >-
      variables.parsed.map(r, [string(r.replaces != '' ? r.replaces : r.port)]
      .map(given, given.matches('^[0-9]*$') ? (given.matches('^0*[0-9]{1,5}$') ? int(given) : 0) : int((variables.authored.map(p, p.name == given, p.number) + [dyn(0)])[0]))
      .map(number, {'request': dyn(r), 'number': dyn(number),
        'replaced': dyn(r.replaces == '' ? [] : variables.authored.filter(p, p.number == number && p.protocol in r.protocols))})[0])
  # requests.hostports.dev refuses such a pod in plain words.
  - name: tooLarge
    expression: >-
      [3 + variables.names.map(name, variables.pod.metadata.annotations['request.hostports.dev/' + name])
      .map(value, 1 + (value.matches(r'(?i),[\s\v\x85\pZ]*(count)') ? 1 : 0) + (value.matches(r'(?i),[\s\v\x85\pZ]*(env)') ? 1 : 0)).sum()]
      .exists(added, [variables.pod.spec.containers, variables.pod.spec.?initContainers.orValue([])]
      .exists(containers, size(containers) * added > 5000 || containers.map(c, size(c.?env.orValue([]))).sum() > 50000))
  # The variables of the option env, each with the annotation that it reads.
  - name: extra
    expression: >-
      !variables.names.exists(name, object.metadata.annotations['request.hostports.dev/' + name].matches(r'(?i),[\s\v\x85\pZ]*(env)')) ? [] :
      variables.parsed.map(r, r.env.matches('^[A-Za-z_][-._A-Za-z0-9]*$'), [string(r.env), 'port.hostports.dev/' + string(r.name)])
  - name: env
    expression: >-
      (variables.names.map(name, ['HOSTPORT_' + name.upperAscii().replace('-', '_'), 'port.hostports.dev/' + name]) +
      variables.names.map(name, object.metadata.annotations['request.hostports.dev/' + name].matches(r'(?i),[\s\v\x85\pZ]*(count)'),
        ['HOSTPORT_LAST_' + name.upperAscii().replace('-', '_'), 'last-port.hostports.dev/' + name]) +
      [['HOSTPORT_ADDRESS', 'hostports.dev/address'],
       ['HOSTPORT_ADDRESS_IPV4', 'hostports.dev/address-ipv4'],
       ['HOSTPORT_ADDRESS_IPV6', 'hostports.dev/address-ipv6']] + variables.extra).map(source,
        {'name': dyn(source[0]), 'valueFrom': dyn({'fieldRef': {'fieldPath': "metadata.annotations['" + source[1] + "']"}})})
  - name: extraPaths
    expression: >-
      [variables.extra.map(source, source[0])].map(names, variables.extra.transformMapEntry(i, source, names.indexOf(source[0]) == i,
      {source[0]: "metadata.annotations['" + source[1] + "']"}))[0]
  # For each container, the entries that it lacks. A variable has a cost limit of its own, which the mutation then need not share.
  - name: initContainersLack
    expression: >-
      object.spec.?initContainers.orValue([]).map(c, !has(c.env) ? variables.env :
        [c.env.map(own, own.name.startsWith('HOSTPORT_'), own.name) + (size(variables.extra) == 0 ? [] :
        c.env.map(own, own.name in variables.extraPaths && own.?valueFrom.?fieldRef.?fieldPath.orValue('') == variables.extraPaths[own.name], own.name))]
        .map(taken, size(taken) == 0 ? variables.env : variables.env.filter(entry, !(entry.name in taken)))[0])
  - name: containersLack
    expression: >-
      object.spec.?containers.orValue([]).map(c, !has(c.env) ? variables.env :
        [c.env.map(own, own.name.startsWith('HOSTPORT_'), own.name) + (size(variables.extra) == 0 ? [] :
        c.env.map(own, own.name in variables.extraPaths && own.?valueFrom.?fieldRef.?fieldPath.orValue('') == variables.extraPaths[own.name], own.name))]
        .map(taken, size(taken) == 0 ? variables.env : variables.env.filter(entry, !(entry.name in taken)))[0])

  # The remaining variables are lists of changes, each as [operation, JSON path] or [operation, JSON path, value].
  # Removals go from the end of a list to its start, so that the indexes hold.
  - name: ownVariables
    expression: >-
      [(
      object.spec.?initContainers.orValue([]).transformList(i, c, c.?env.orValue([]).transformList(j, own,
        own.name in variables.extraPaths && own.?valueFrom.?fieldRef.?fieldPath.orValue('') != variables.extraPaths[own.name],
        [dyn('remove'), dyn('/spec/initContainers/' + string(i) + '/env/' + string(j))])).flatten()
      + object.spec.?containers.orValue([]).transformList(i, c, c.?env.orValue([]).transformList(j, own,
        own.name in variables.extraPaths && own.?valueFrom.?fieldRef.?fieldPath.orValue('') != variables.extraPaths[own.name],
        [dyn('remove'), dyn('/spec/containers/' + string(i) + '/env/' + string(j))])).flatten())].map(changes, changes.transformList(i, unused, changes[size(changes) - 1 - i]))[0]
  - name: replacedPorts
    expression: variables.authored.filter(p, p.fixed && variables.resolved.exists(r, r.replaced.exists(gone, gone.path == p.path)))
  # On the host network the API server would fill hostPort in again, so the whole entry goes, and an annotation remembers it.
  - name: ports
    expression: >-
      variables.replacedPorts.transformList(i, unused, [dyn('remove'),
        dyn(string(variables.replacedPorts[size(variables.replacedPorts) - 1 - i].path) + (variables.onHost ? '' : '/hostPort'))]) +
      (!variables.onHost || size(variables.replacedPorts) == 0 ? [] : [[dyn('add'), dyn('/metadata/annotations/hostports.dev~1replaced'),
        dyn((variables.authored.filter(p, p.path == '') + variables.replacedPorts).map(p, string(p.name) + ':' + string(p.number) + '/' + string(p.protocol)).join(','))]])
  - name: probes
    expression: >-
      [variables.lifelong.map(entry, (
      (has(entry[1].startupProbe) ? [[dyn('startupProbe'), dyn(entry[1].startupProbe)]] : [])
      + (has(entry[1].livenessProbe) ? [[dyn('livenessProbe'), dyn(entry[1].livenessProbe)]] : [])
      + (has(entry[1].readinessProbe) ? [[dyn('readinessProbe'), dyn(entry[1].readinessProbe)]] : []))
      .map(named, !has(named[1].exec) && (has(named[1].httpGet) || has(named[1].tcpSocket) || has(named[1].grpc)), {
        'path': dyn(string(entry[0]) + '/' + string(named[0])), 'containerPath': entry[0], 'container': entry[1], 'probe': named[1],
        'kind': dyn(has(named[1].httpGet) ? 'httpGet' : has(named[1].tcpSocket) ? 'tcpSocket' : 'grpc'),
        'action': dyn(has(named[1].httpGet) ? named[1].httpGet : has(named[1].tcpSocket) ? named[1].tcpSocket : named[1].grpc)}))][0].flatten()
      .map(p, [p.action.?port.orValue(0)].map(port, [(type(port) != string ? port : (p.container.?ports.orValue([]).map(own, own.?name.orValue('') == port, dyn(own.?containerPort.orValue(0))) + [dyn(port)])[0])]
      .map(found, {'at': dyn(p), 'port': dyn(port), 'unknown': dyn(type(found) == string),
        'followed': dyn(type(found) != string && !(variables.onHost && variables.anyReplaces) ? [] :
        (type(found) != string ? [] : variables.resolved.filter(r, r.request.name == port && 'TCP' in r.request.protocols)) +
        variables.resolved.filter(r, r.replaced.exists(gone, gone.protocol == 'TCP' && (type(found) == string ? gone.name == found : gone.number == found))))})[0])[0])
      .filter(p, p.unknown || size(p.followed) > 0)
  # The entries of variables.lifelong whose author has written the helper into a probe or a hook.
  - name: runningHelper
    expression: >-
      variables.lifelong.filter(entry,
      entry[1].?startupProbe.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?livenessProbe.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?readinessProbe.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?lifecycle.?postStart.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?lifecycle.?preStop.?exec.?command[?0].orValue('') == '/hostports/probe')
  # Where the process listens on a number that is known now, the kubelet can probe that itself.
  - name: probeNumbers
    expression: >-
      variables.onHost ? [] : variables.probes.map(p, size(p.followed) > 0 && p.followed[0].number > 0 && p.followed[0].number < 65536,
      [dyn('replace'), dyn(string(p.at.path) + '/' + string(p.at.kind) + '/port'), dyn(p.followed[0].number)])
  # Most pods have nothing to rewrite, and then the API server works out none of these changes.
  - name: hasHandlers
    expression: >-
      (object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([]))
      .exists(c, has(c.startupProbe) || has(c.livenessProbe) || has(c.readinessProbe) || has(c.lifecycle))
  # The changes to what the author wrote.
  - name: rewrites
    expression: >-
      (size(variables.extra) == 0 ? [] : variables.ownVariables) + (variables.anyReplaces ? variables.ports : []) +
      (variables.hasHandlers ? variables.probeNumbers : [])
  # An apply replaces the list of readiness gates whole.
  - name: overrules
    expression: size(variables.rewrites) > 0 || has(object.spec.readinessGates) && !variables.onHost && !object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'hostports.dev/forwarded')
  # A pod's spec cannot change, so applying the same file again would be refused. warnings.hostports.dev reads this annotation.
  - name: cannotReapply
    expression: >-
      [object.metadata.annotations[?'kubectl.kubernetes.io/last-applied-configuration'].orValue('')].exists(applied, applied != '' &&
        (variables.overrules || object.spec.schedulerName != 'hostport-scheduler' && applied.contains('"schedulerName":"default-scheduler"'))) ||
      variables.pod.metadata.?managedFields.orValue([]).exists(manager, manager.?operation.orValue('') == 'Apply' &&
        (variables.overrules || object.spec.schedulerName == 'default-scheduler' && object.spec.schedulerName != 'hostport-scheduler' &&
        manager.?fieldsV1[?'f:spec'][?'f:schedulerName'].hasValue()))
  # The variables go first in a container, so that $(HOSTPORT_NAME) expands in its own.
  # The node agent opens the readiness gate once the pod's ports forward.
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >-
        [JSONPatch{op: 'add', path: '/status', value: {'reason': 'HostPortDefaultsAdded'}}] +
        (object.spec.schedulerName != 'default-scheduler' ? [] :
        [JSONPatch{op: 'replace', path: '/spec/schedulerName', value: 'hostport-scheduler'}]) +
        (size(object.spec.?containers.orValue([])) == 0 || variables.tooLarge ? [] :
        variables.rewrites.map(change, size(change) == 2 ? JSONPatch{op: string(change[0]), path: string(change[1])} : JSONPatch{op: string(change[0]), path: string(change[1]), value: change[2]}) +
        (variables.cannotReapply ? [JSONPatch{op: 'add', path: '/metadata/annotations/hostports.dev~1rewritten', value: 'true'}] : []) +
        variables.initContainersLack.transformList(i, entries, has(object.spec.initContainers[i].env) ?
        entries.transformList(j, entry, JSONPatch{op: 'add', path: '/spec/initContainers/' + string(i) + '/env/' + string(j), value: entry}) :
        [JSONPatch{op: 'add', path: '/spec/initContainers/' + string(i) + '/env', value: entries}]).flatten() +
        variables.containersLack.transformList(i, entries, has(object.spec.containers[i].env) ?
        entries.transformList(j, entry, JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/env/' + string(j), value: entry}) :
        [JSONPatch{op: 'add', path: '/spec/containers/' + string(i) + '/env', value: entries}]).flatten() +
        (object.spec.?hostNetwork.orValue(false) || object.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'hostports.dev/forwarded') ? [] :
        (has(object.spec.readinessGates) ? [] : [JSONPatch{op: 'add', path: '/spec/readinessGates', value: []}]) +
        [JSONPatch{op: 'add', path: '/spec/readinessGates/-', value: {'conditionType': 'hostports.dev/forwarded'}}]))

---
# Source: hostport-scheduler/templates/policy-capacity.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: node-capacity.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: node-capacity.hostports.dev

---
# Source: hostport-scheduler/templates/policy-defaults.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: defaults.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: defaults.hostports.dev

---
# Source: hostport-scheduler/templates/agent-check.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: agent-check.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes]}
  matchConditions:
  # A user who may update nodes has that right from elsewhere, and keeps it.
  - name: from-the-scheduler
    expression: >-
      request.userInfo.username == "system:serviceaccount:kube-system:hostport-scheduler" &&
      !authorizer.group('').resource('nodes').name(request.name).check('update').allowed()
  validations:
  - expression: >-
      dyn(object).?spec.orValue({}).transformMap(key, value, !(key in []), value) == dyn(oldObject).?spec.orValue({}).transformMap(key, value, !(key in []), value) &&
      dyn(object).?metadata.orValue({}).transformMap(key, value, !(key in ["labels","annotations","managedFields"]), value) == dyn(oldObject).?metadata.orValue({}).transformMap(key, value, !(key in ["labels","annotations","managedFields"]), value) &&
      dyn(object).metadata.?labels.orValue({}).transformMap(key, value, !(key in ["hostports.dev/forwarding"]), value) == dyn(oldObject).metadata.?labels.orValue({}).transformMap(key, value, !(key in ["hostports.dev/forwarding"]), value) &&
      dyn(object).metadata.?annotations.orValue({}).transformMap(key, value, !(key in ["hostports.dev/agent"]), value) == dyn(oldObject).metadata.?annotations.orValue({}).transformMap(key, value, !(key in ["hostports.dev/agent"]), value) &&
      object.metadata.?labels[?'hostports.dev/forwarding'] in [optional.none(), oldObject.metadata.?labels[?'hostports.dev/forwarding']]
    message: the scheduler may only remove the label hostports.dev/forwarding and change the annotation hostports.dev/agent
    reason: Forbidden

---
# Source: hostport-scheduler/templates/controller-policy.yaml
# Confines the controller to its own slices, and to our resources in a node's status.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: controller.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
    - {apiGroups: [discovery.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [endpointslices]}
  matchConditions:
  - name: from-the-controller-and-not-its-own-slice
    expression: >-
      request.userInfo.username == "system:serviceaccount:kube-system:hostport-controller" && (request.kind.kind == 'Node' ||
      [dyn(object), dyn(oldObject)].exists(slice, slice != null &&
      slice.metadata.?labels[?'endpointslice.kubernetes.io/managed-by'].orValue('') != 'controller.hostports.dev'))
  validations:
  - expression: >-
      request.kind.kind == 'Node' &&
      dyn(object).?metadata.orValue({}).transformMap(key, value, !(key in ["managedFields"]), value) == dyn(oldObject).?metadata.orValue({}).transformMap(key, value, !(key in ["managedFields"]), value) &&
      dyn(object).?status.orValue({}).transformMap(key, value, !(key in ["capacity","allocatable"]), value) == dyn(oldObject).?status.orValue({}).transformMap(key, value, !(key in ["capacity","allocatable"]), value) &&
      dyn(object).?status.?capacity.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount) == dyn(oldObject).?status.?capacity.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount) &&
      dyn(object).?status.?allocatable.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount) == dyn(oldObject).?status.?allocatable.orValue({}).transformMap(name, amount, !name.matches('^(tcp|udp|sctp)[.]hostports[.]dev/'), amount)
    message: the controller may write only its own EndpointSlices, and the hostports.dev resources of nodes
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
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [hostports.dev], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [hostportclaims]}
  matchConditions:
  - name: not-from-the-controller
    expression: request.userInfo.username != "system:serviceaccount:kube-system:hostport-controller"
  validations:
  - expression: request.operation == 'UPDATE' && dyn(object).spec == dyn(oldObject).spec && dyn(object).?status == dyn(oldObject).?status
    message: "only the controller writes a HostPortClaim: add the option keep to the pod's request"
    reason: Forbidden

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
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
  # A kubelet's status updates stop here.
  matchConditions:
  - name: annotations-changed
    expression: object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})
  variables:
  - name: before
    expression: oldObject.metadata.?annotations.orValue({}).transformMap(key, value, (size(key) > 19 && ((size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')) || (size(key) > 19 && key.matches('^((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)$)')))) || key == 'hostports.dev/replaced', value)
  - name: after
    expression: object.metadata.?annotations.orValue({}).transformMap(key, value, (size(key) > 19 && ((size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')) || (size(key) > 19 && key.matches('^((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)$)')))) || key == 'hostports.dev/replaced', value)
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
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [bindings, pods/binding]}
  matchConditions:
  - name: not-from-the-scheduler-and-has-our-annotations
    expression: >-
      request.userInfo.username != "system:serviceaccount:kube-system:hostport-scheduler" &&
      dyn(object).metadata.?annotations.orValue({}).exists(key, (size(key) > 19 && ((size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')) || (size(key) > 19 && key.matches('^((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)$)')))))
  validations:
  - expression: "false"
    message: "only system:serviceaccount:kube-system:hostport-scheduler may assign host ports"
    reason: Forbidden

---
# Source: hostport-scheduler/templates/policy-fencing.yaml
# Leader election does not stop a former leader's binds that are in flight. The
# scheduler names itself in the fieldManager of each Binding with host ports,
# and this policy compares that name with the Lease.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: fencing.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  # The API server fetches the Lease before it looks at matchConditions, so
  # failing for want of it would stop every scheduler's binds.
  failurePolicy: Ignore
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}
  # Once the last policy that reads Leases is deleted, an API server stops
  # updating its copy of them until it restarts. After a reinstall that copy
  # would refuse every later leader. A Lease that is really a minute old has no
  # holder to protect. CEL has no clock, but the server has just stamped the
  # Binding's managed fields.
  matchConditions:
  - name: from-another-leader-and-lease-is-current
    expression: >-
      [dyn(request).?options.?fieldManager.orValue('')].all(sender, sender.startsWith('hostports-leader:') &&
      sender != 'hostports-leader:' + params.spec.?holderIdentity.orValue('')) &&
      object.metadata.?managedFields.orValue([]).all(stamp,
        timestamp(stamp.time) - timestamp(dyn(params).spec.?renewTime.orValue(stamp.time)) < duration('1m'))
  validations:
  - expression: "false"
    message: the scheduler that sent this binding no longer holds the lease
    reason: Forbidden

---
# Source: hostport-scheduler/templates/policy-pools.yaml
# The checks on a pool that its CRD cannot make: the NodePort range is the
# cluster's own, and a selector has no size limit, which a CRD's rules need.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: pools.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [hostports.dev], apiVersions: [v1alpha1], operations: [CREATE, UPDATE], resources: [hostportpools]}
  matchConditions:
  - name: spec-changed
    expression: request.operation == 'CREATE' || object.spec != oldObject.spec
  variables:
  - name: nodePorts
    expression: "\"30000-32767\".split(',').map(part, part.findAll('[0-9]+')).map(ends, size(ends) > 0, [int(ends[0]), int(ends[size(ends) - 1])])"
  - name: selectors
    expression: "[?dyn(object).spec.?nodeSelector, ?dyn(object).spec.?namespaceSelector]"
  validations:
  - expression: >-
      object.spec.ports.split(',').map(part, part.findAll('[0-9]+')).map(ends, size(ends) > 0, [int(ends[0]), int(ends[size(ends) - 1])])
      .all(pool, variables.nodePorts.all(taken, pool[1] < taken[0] || pool[0] > taken[1]))
    message: "spec.ports overlaps nodePortRange, 30000-32767, where a NodePort Service would take the traffic"
  - expression: >-
      variables.selectors.all(selector,
        selector.?matchLabels.orValue({}).all(key, value,
          !format.qualifiedName().validate(key).hasValue() && !format.labelValue().validate(value).hasValue()) &&
        selector.?matchExpressions.orValue([]).all(e,
          !format.qualifiedName().validate(e.key).hasValue() && e.?values.orValue([]).all(value, !format.labelValue().validate(value).hasValue())))
    message: "a selector has a key or a value that no label can have: use up to 63 letters, digits and inner '-', '_' or '.', with an optional DNS prefix on a key"

---
# Source: hostport-scheduler/templates/policy-requests.yaml
# Refuses a pod whose requests cannot work, or that claims ports it was not
# given. It accepts exactly the requests that internal/ports/podports does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: requests.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [daemonsets, deployments, statefulsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
  # Parsing is slow in CEL. A pod skips it if it names our scheduler and writes every request in the
  # usual way, with the options in the usual order and numbers too small to pass 65535 together.
  matchConditions:
  - name: has-our-annotations-and-may-be-wrong
    expression: >-
      (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)
      .?metadata.?annotations.orValue({}).exists(key, (size(key) > 19 && ((size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')) || (size(key) > 19 && key.matches('^((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)$)'))))) &&
      (request.operation == 'CREATE' || (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template) != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)) &&
      !(request.kind.kind == 'Pod' && dyn(object).spec.schedulerName == 'hostport-scheduler' && !has(dyn(object).spec.nodeName) &&
      dyn(object).spec.containers[0].?env.orValue([]).exists(own, own.name == 'HOSTPORT_ADDRESS') &&
      size(object.metadata.annotations) <= 64 && object.metadata.annotations.all(key, value,
      !key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]*[a-z0-9])?$') ? !(size(key) > 19 && ((size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')) || (size(key) > 19 && key.matches('^((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)$)')))) :
      !key.matches('/(address|last-)') && size(value) <= 256 && value.matches('^(([1-9][0-9]{0,3}|[1-4][0-9]{4})/)?(tcp|udp|sctp|tcp[+]udp)(,count=[1-9][0-9]{0,3})?(,align=[1-9][0-9]{0,3})?(,pool=[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)?(,sticky|,keep)?$') &&
      !(value.contains('/') && dyn(object).spec.?hostNetwork.orValue(false))))
  variables:
  - name: pod
    expression: "(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)"
  # Other names, and more than 64, are refused.
  - name: names
    expression: >-
      [variables.pod.?metadata.?annotations.orValue({}).filter(key, size(key) > 22 && key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
      .transformList(i, key, i < 64, key.split('/')[1])][0].sort()
  # For "HTTP/udp, count=2": {name, port: "http", protocols: ["UDP"], count: 2, pool: "default", replaces: "", env: ""}
  - name: parsed
    expression: >-
      variables.names.map(name, [string(variables.pod.metadata.annotations['request.hostports.dev/' + name])]
      .map(value, (size(value) > 256 ? '' : value).split(',', 12))
      .map(parts, [parts[0].lowerAscii().trim()].map(head, head.matches('^[0-9]*$') ? [head, 'tcp'] : head.contains('/') ? head.split('/', 2) : ['', head])
      .map(head, [parts.transformList(i, part, i > 0 && part.contains('='), part.split('=', 2)).map(pair, [pair[0].trim().lowerAscii(), pair[1].trim()])]
      .map(options, {
        'name': dyn(name), 'port': dyn(head[0].trim()),
        'protocols': dyn(['TCP', 'UDP', 'SCTP'].filter(protocol, head[1].contains(protocol.lowerAscii()))),
        'count': dyn([(options.map(option, option[0] == 'count', option[1]) + [''])[0]].map(count, count == '' ? 1 : (count.matches('^0*[0-9]{1,5}$') ? int(count) : 0))[0]),
        'pool': dyn([(options.map(option, option[0] == 'pool', option[1]) + [''])[0]].map(pool, pool == '' ? 'default' : pool)[0]),
        'replaces': dyn((options.map(option, option[0] == 'replaces', option[1]) + [''])[0].lowerAscii()),
        'env': dyn((options.map(option, option[0] == 'env', option[1]) + [''])[0])})[0])[0])[0])
  - name: onHost
    expression: variables.pod.spec.?hostNetwork.orValue(false) == true
  - name: anyReplaces
    expression: variables.names.exists(name, variables.pod.metadata.annotations['request.hostports.dev/' + name].matches(r'(?i),[\s\v\x85\pZ]*(replaces)'))
  # The containers and the sidecars, each as [JSON path, container].
  - name: lifelong
    expression: >-
      variables.pod.spec.containers.transformList(i, c, [dyn('/spec/containers/' + string(i)), dyn(c)]) +
      variables.pod.spec.?initContainers.orValue([]).transformList(i, c, c.?restartPolicy.orValue('') == 'Always', [dyn('/spec/initContainers/' + string(i)), dyn(c)])
  # The ports that the author declared, starting with those that an earlier run has removed, which have no path.
  - name: authored
    expression: >-
      (variables.onHost ? string(variables.pod.metadata.annotations[?'hostports.dev/replaced'].orValue('')) : '')
      .findAll('[-a-z0-9]*:[0-9]{1,5}/(TCP|UDP|SCTP)').map(entry, entry.replace('/', ':').split(':'))
      .map(entry, {'name': dyn(entry[0]), 'number': dyn(int(entry[1])), 'protocol': dyn(entry[2]), 'path': dyn(''), 'fixed': dyn(false)}) +
      [variables.lifelong.map(entry, entry[1].?ports.orValue([]).transformList(i, p, {
        'name': dyn(p.?name.orValue('')), 'number': dyn(p.?containerPort.orValue(0)), 'protocol': dyn(p.?protocol.orValue('TCP')),
        'path': dyn(string(entry[0]) + '/ports/' + string(i)), 'fixed': dyn(variables.onHost || p.?hostPort.orValue(0) != 0)}))][0].flatten()
  # Each request with the container port that it refers to, or 0, and with the entries of "authored" that it replaces.
  - name: resolved
    expression: >-
      variables.parsed.map(r, [string(r.replaces != '' ? r.replaces : r.port)]
      .map(given, given.matches('^[0-9]*$') ? (given.matches('^0*[0-9]{1,5}$') ? int(given) : 0) : int((variables.authored.map(p, p.name == given, p.number) + [dyn(0)])[0]))
      .map(number, {'request': dyn(r), 'number': dyn(number),
        'replaced': dyn(r.replaces == '' ? [] : variables.authored.filter(p, p.number == number && p.protocol in r.protocols))})[0])
  - name: requests
    expression: variables.pod.metadata.annotations.transformMap(key, value, (size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')), string(value))
  - name: unrequested
    expression: >-
      variables.pod.metadata.annotations.filter(key, (size(key) > 19 && key.matches('^((last-)?port[.]hostports[.]dev/|hostports[.]dev/(assigned|address(-ipv[46])?)$)')) &&
        (key.startsWith('hostports.dev/') ? size(variables.requests) == 0 : !('request.hostports.dev/' + key.split('/')[1] in variables.requests)))

  # Each of the next variables maps a request's key to a part of its value, which
  # in these comments is "80/TCP + udp, count=2, sticky,".
  # ["80/TCP + udp", "count=2", "sticky"]. A value with more than ten parts is
  # wrong whatever they are, so splitting stops early.
  - name: parts
    expression: >-
      (size(variables.requests) > 64 ? {} : variables.requests).transformMap(key, value, size(bytes(value)) <= 256, value.split(',', 12))
      .transformMap(key, parts, parts.transformList(i, part, i == 0 || i < size(parts) - 1 || part.trim() != '', part.trim()))
  # ["80", "tcp + udp"], or the protocols alone.
  - name: head
    expression: >-
      variables.parts.transformMap(key, parts,
        parts == [''] ? ['tcp'] :
        parts[0].matches('^[0-9]+$') ? [parts[0], 'tcp'] :
        parts[0].lowerAscii().split('/', 2).map(word, word.trim()))
  # ["tcp", "udp"]
  - name: protocols
    expression: variables.head.transformMap(key, head, head[size(head) - 1].split('+', 4).map(word, word.trim()))
  # [["count", "2"], ["sticky"]]
  - name: options
    expression: >-
      variables.parts.transformMap(key, parts, parts.transformList(i, part, i > 0,
        part.split('=', 2).transformList(j, word, j == 0 ? word.trim().lowerAscii() : word.trim())))
  # ["count", "sticky"]
  - name: given
    expression: variables.options.transformMap(key, options, options.map(option, option[0]))
  # {"container": 80, "count": 2}, with 0 for anything but a number from 1 to 99999. The name of a port has no entry.
  - name: numbers
    expression: >-
      variables.options.transformMap(key, options,
        (size(variables.head[key]) == 2 && !(size(variables.head[key][0]) <= 15 && variables.head[key][0].matches('^([0-9]+-?)*[a-z](-?[a-z0-9])*$')) ? [['container', variables.head[key][0]]] : []) +
        options.transformList(i, option, (option[0] in ['count', 'align', 'port'] ||
        option[0] == 'replaces' && !(size(option) == 2 && size(option[1]) <= 15 && option[1].lowerAscii().matches('^([0-9]+-?)*[a-z](-?[a-z0-9])*$'))) && variables.given[key].indexOf(option[0]) == i, option))
      .transformMap(key, pairs, pairs.transformMapEntry(i, pair,
        {pair[0]: size(pair) == 2 && pair[1].matches('^0*[0-9]{1,5}$') ? int(pair[1]) : 0}))
  # What is wrong, or "".
  - name: problem
    expression: >-
      variables.numbers.transformMap(key, numbers,
        !key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]*[a-z0-9])?$') ?
          'write request.hostports.dev/NAME in lower case, with only letters, digits and inner hyphens in NAME' :
        key.matches('/(address|last-)') ?
          'a name that starts with "address" or "last-" would collide with another HOSTPORT_ variable: choose another' :
        variables.protocols[key].exists(i, word, !(word in ['tcp', 'udp', 'sctp']) || variables.protocols[key].indexOf(word) != i) ?
          'start with tcp, udp or sctp, each at most once and joined by "+", as in "tcp+udp,count=2"' :
        variables.given[key].exists(word, !(word in ['count', 'align', 'port', 'pool', 'replaces', 'env', 'sticky', 'keep', 'symmetric'])) ?
          'an option is unknown: use count=N, align=N, pool=NAME, port=N, replaces=PORT, env=VAR, sticky, keep or symmetric, and join protocols with "+"' :
        variables.given[key].exists(i, word, variables.given[key].indexOf(word) != i) ?
          'an option is repeated: keep one' :
        variables.options[key].exists(option, option[0] in ['sticky', 'keep', 'symmetric'] && size(option) == 2) ?
          'sticky takes no value, and nor do keep and symmetric: write the word alone' :
        variables.options[key].exists(option, option[0] == 'env' && !option[?1].orValue('').matches('^[A-Za-z_][-._A-Za-z0-9]*$')) ?
          'give env the name of a variable, of letters, digits, "_", "-" and ".", as in env=RTP_PORT' :
        variables.options[key].exists(option, option[0] == 'env' && option[1].matches('^HOSTPORTS?_')) ?
          'variables that start with HOSTPORT_ or HOSTPORTS_ are set for you: give env another name, or drop it' :
        variables.options[key].exists(option, option[0] == 'pool' && !option[?1].orValue('').matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$')) ?
          'the pool name is not a DNS label: use up to 63 lower-case letters, digits and inner hyphens' :
        numbers.?count.orValue(1) < 1 || numbers.?count.orValue(1) > 16384 ?
          'write count as a whole number from 1 to 16384' :
        numbers.exists(name, number, number < 1 || number > 65535) ?
          'write port and align as whole numbers from 1 to 65535, and the container port and replaces as such a number or the name of a declared port' :
        'port' in numbers && 'sticky' in variables.given[key] ?
          'port and sticky both choose the number: keep one' :
        'keep' in variables.given[key] && ('port' in numbers || 'sticky' in variables.given[key]) ?
          'keep chooses the number, as port and sticky do: use one of the three' :
        'symmetric' in variables.given[key] && !('udp' in variables.protocols[key]) ?
          'symmetric applies only to UDP: add udp to the protocols, or drop symmetric' :
        'replaces' in variables.given[key] && size(variables.head[key]) == 2 ?
          'replaces gives the container port already: remove the port before the "/"' :
        numbers.?port.orValue(0) % numbers.?align.orValue(1) != 0 ?
          'port is not a multiple of align: change one, or drop align' :
        [numbers.?port.orValue(0), numbers.?container.orValue(0)].max() + numbers.?count.orValue(1) > 65536 ?
          'the block runs past 65535: lower count or the first port' :
        size(variables.head[key]) == 2 && variables.onHost ?
          'a hostNetwork pod has no container port: remove it and listen on the assigned number, or write replaces=' + variables.head[key][0] + ' if the pod declares it' :
        '')

  - name: symmetric
    expression: variables.resolved.filter(r, r.number > 0 && !variables.onHost && 'symmetric' in variables.given['request.hostports.dev/' + string(r.request.name)])
  # What is wrong between the requests and the pod's ports, if each request is right in itself.
  - name: mismatches
    expression: >-
      size(variables.problem) != size(variables.requests) || variables.problem.exists(key, problem, problem != '') ||
      !variables.given.exists(key, given, 'replaces' in given || 'env' in given || 'symmetric' in given ||
      size(variables.head[key]) == 2 && !('container' in variables.numbers[key])) ? [] :
      [variables.resolved.map(r, [r.request].map(own,
        own.port != '' && r.number == 0 ?
          'no container declares a port named ' + string(own.port) + ': write the name of one that is declared, or its number' :
        own.replaces != '' && !r.replaced.exists(p, p.name == own.replaces || own.replaces.matches('^[0-9]+$')) ?
          'no container declares the port ' + string(own.replaces) + ' for ' + own.protocols.join('+') +
          ': give replaces the name or containerPort of one that is declared, and give the request its protocol' :
        !variables.onHost && r.number + own.count > 65536 ?
          'the block runs past 65535: lower count or the first port' :
        own.env != '' && variables.parsed.exists(other, other.name != own.name && other.env == own.env) ?
          'another request also has env=' + string(own.env) + ': give each request a variable of its own' :
        own.replaces != '' && variables.resolved.exists(other, other.number == r.number && other.request.name != own.name && other.replaced.exists(p, p.protocol in own.protocols)) ?
          'another request replaces the same port: keep replaces on one of them' :
        variables.symmetric.exists(other, other.request.name == own.name) && variables.symmetric.exists(other,
        other.request.name != own.name && other.number < r.number + own.count && r.number < other.number + other.request.count) ?
          'another request is symmetric for the same container port, which can leave from only one number: keep symmetric on one of them' :
        request.kind.kind == 'Pod' && r.replaced.exists(p, p.fixed) ?
          'the port ' + string(own.replaces) + ' is still declared, because a webhook added it or the option after the mutating policy had run: write both in the pod itself' :
        '').map(problem, problem != '', 'annotation request.hostports.dev/' + string(r.request.name) + ': ' + problem))][0].flatten()
  - name: awaitsDefaults
    expression: size(variables.names) > 0 && (request.kind.kind != 'Pod' || !variables.pod.spec.containers.exists(c, c.?env.orValue([]).exists(own, own.name == 'HOSTPORT_ADDRESS')))

  validations:
  - expression: size(variables.unrequested) == 0
    messageExpression: "'annotation ' + variables.unrequested.min() + ' is written by the scheduler, and no request asks for it: remove it'"
  - expression: variables.pod.spec.?nodeName.orValue('') == ''
    message: "a pod with nodeName bypasses the scheduler, so it would get no ports: use a nodeSelector on kubernetes.io/hostname instead"
  - expression: >-
      !variables.awaitsDefaults || size(variables.requests) > 64 ||
      !
      [3 + variables.names.map(name, variables.pod.metadata.annotations['request.hostports.dev/' + name])
      .map(value, 1 + (value.matches(r'(?i),[\s\v\x85\pZ]*(count)') ? 1 : 0) + (value.matches(r'(?i),[\s\v\x85\pZ]*(env)') ? 1 : 0)).sum()]
      .exists(added, [variables.pod.spec.containers, variables.pod.spec.?initContainers.orValue([])]
      .exists(containers, size(containers) * added > 5000 || containers.map(c, size(c.?env.orValue([]))).sum() > 50000))
    message: >-
      the pod is too large to be given its HOSTPORT_ variables: its containers may get 5,000 between them and have 50,000 of their own,
      and so may its init containers, so use fewer containers or requests
  # The API server does not run a policy again that did not match the pod at first.
  - expression: >-
      !variables.awaitsDefaults || request.kind.kind != 'Pod' ||
      (variables.onHost || variables.pod.spec.?readinessGates.orValue([]).exists(gate, gate.conditionType == 'hostports.dev/forwarded')) &&
      variables.names.all(name, variables.pod.spec.containers.exists(c, c.?env.orValue([]).exists(own,
      own.?valueFrom.?fieldRef.?fieldPath.orValue('') == "metadata.annotations['port.hostports.dev/" + name + "']")))
    message: >-
      a webhook added the host port request after the mutating policy had run, so the pod lacks its variables or its readiness gate:
      put the annotation on the pod or its template, or have the webhook add those and schedulerName too
  - expression: >-
      (variables.pod.spec.schedulerName == 'hostport-scheduler' ||
      variables.pod.spec.schedulerName == 'default-scheduler' && request.kind.kind != 'Pod' &&
      variables.pod.?metadata.?annotations.orValue({}).exists(key, (size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/'))))
    message: "only one scheduler answers request.hostports.dev/ annotations: set schedulerName to hostport-scheduler"
  - expression: size(variables.requests) <= 64
    message: "a pod may have 64 request.hostports.dev/ annotations: ask for consecutive ports with count=N"
  - expression: variables.requests.all(key, value, size(bytes(value)) <= 256)
    messageExpression: "'annotation ' + variables.requests.filter(key, size(bytes(variables.requests[key])) > 256).min() + ': the limit is 256 bytes: shorten the value'"
  - expression: variables.problem.all(key, problem, problem == '')
    messageExpression: "variables.problem.transformList(key, problem, problem != '', 'annotation ' + key + ': ' + problem).min()"
  - expression: size(variables.mismatches) == 0
    messageExpression: "size(variables.mismatches) == 0 ? '' : variables.mismatches[0]"

---
# Source: hostport-scheduler/templates/policy-static-ports-fixed.yaml
# Keeps static ports out of the pools that are not objects: the built-in one, or those in the values.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: static-ports-fixed.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [daemonsets, deployments, statefulsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
  matchConditions:
  - name: has-a-new-host-port
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template).spec]
      .exists(spec, (spec.containers + spec.?initContainers.orValue([]))
      .exists(c, has(c.ports) && (spec.?hostNetwork.orValue(false) || c.ports.exists(p, has(p.hostPort))))) &&
      (request.operation == 'CREATE' || (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template) != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)) &&
      !('system:nodes' in request.userInfo.?groups.orValue([]))
  variables:
  - name: pod
    expression: "(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)"
  # The ports of each container that has any. There is nothing to check if our scheduler places the pod.
  - name: declared
    expression: >-
      variables.pod.spec.?nodeName.orValue('') == '' &&
      (variables.pod.spec.schedulerName == 'hostport-scheduler' ||
      variables.pod.spec.schedulerName == 'default-scheduler' && request.kind.kind != 'Pod' &&
      variables.pod.?metadata.?annotations.orValue({}).exists(key, (size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')))) ? [] :
      (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).map(c, has(c.ports), c.ports)
  - name: count
    expression: variables.declared.map(ports, size(ports)).sum()
  - name: few
    expression: variables.count + 3 * size(variables.declared) <= 50000
  - name: ranges
    expression: "\"20000-29999\".split(',').map(part, part.findAll('[0-9]+')).map(ends, size(ends) > 0, [int(ends[0]), int(ends[size(ends) - 1])])"

  # Comparing every port with every range costs too much if there are many of both. The port
  # numbers are then cut into slices of 16, and a port is compared only with the ranges that
  # reach into its slice. Each step cuts the slices of the step before into eight; the sum of
  # eight lists only supplies the indexes, because Kubernetes 1.34 has no lists.range.
  - name: slices65536
    expression: "[variables.ranges]"
  - name: slices8192
    expression: >-
      (variables.slices65536 + variables.slices65536 + variables.slices65536 + variables.slices65536 + variables.slices65536 + variables.slices65536 + variables.slices65536 + variables.slices65536)
      .transformList(i, unused, variables.slices65536[i / 8].filter(r, r[0] / 8192 <= i && i <= r[1] / 8192))
  - name: slices1024
    expression: >-
      (variables.slices8192 + variables.slices8192 + variables.slices8192 + variables.slices8192 + variables.slices8192 + variables.slices8192 + variables.slices8192 + variables.slices8192)
      .transformList(i, unused, variables.slices8192[i / 8].filter(r, r[0] / 1024 <= i && i <= r[1] / 1024))
  - name: slices128
    expression: >-
      (variables.slices1024 + variables.slices1024 + variables.slices1024 + variables.slices1024 + variables.slices1024 + variables.slices1024 + variables.slices1024 + variables.slices1024)
      .transformList(i, unused, variables.slices1024[i / 8].filter(r, r[0] / 128 <= i && i <= r[1] / 128))
  - name: slices16
    expression: >-
      (variables.slices128 + variables.slices128 + variables.slices128 + variables.slices128 + variables.slices128 + variables.slices128 + variables.slices128 + variables.slices128)
      .transformList(i, unused, variables.slices128[i / 8].filter(r, r[0] / 16 <= i && i <= r[1] / 16))
  - name: width
    expression: "variables.count * (size(variables.ranges) + 5) <= 10000 ? 65536 : 16"
  - name: slices
    expression: "variables.width == 16 ? variables.slices16 : variables.slices65536"
  # For each container, the host ports whose slice has a range.
  - name: candidates
    expression: >-
      (variables.pod.spec.?hostNetwork.orValue(false) ?
      variables.declared.map(ports, ports.transformMap(i, p, size(variables.slices[p.containerPort / variables.width]) > 0, p.containerPort)) :
      variables.declared.map(ports, ports.transformMap(i, p, size(variables.slices[p.?hostPort.orValue(0) / variables.width]) > 0, p.?hostPort.orValue(0))))
  # The three limits bound the cost of "candidates", "slices" and "inside", in that order.
  - name: checkable
    expression: >-
      size(variables.declared) == 0 ||
      variables.few &&
      (variables.width > 16 || variables.ranges.map(r, r[1] / 128 - r[0] / 128 + 1).sum() <= 4100 &&
      variables.candidates.map(ports, size(ports)).sum() * (variables.slices.map(ranges, size(ranges)).max() + 5) <= 60000)
  # For each container that has any, its host ports inside the pool.
  - name: inside
    expression: >-
      !variables.checkable || size(variables.declared) == 0 ? [] :
      variables.candidates.map(ports, size(ports) > 0,
        ports.transformList(i, port, variables.slices[port / variables.width].exists(r, r[0] <= port && port <= r[1]), int(port)))
      .filter(ports, size(ports) > 0)
  validations:
  - expression: variables.checkable
    message: "the pod has too many ports to check that none is inside a pool: declare fewer, or set schedulerName to hostport-scheduler and no nodeName"
  - expression: size(variables.inside) == 0
    messageExpression: >-
      'host port ' + string(variables.inside[0].min()) + ' is inside a pool
      and may already be assigned to another pod: choose a port outside the pools, or set schedulerName to hostport-scheduler and no nodeName'

---
# Source: hostport-scheduler/templates/policy-static-ports.yaml
# Keeps static ports out of the HostPortPool objects. It reads the scheduler's summary
# of them, because a policy that read the pools would run once for each, on every pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: static-ports.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  # This sees every pod, and a missing CRD must not stop them. A validation that passed
  # CEL's cost limit would then admit its pod, so "few" keeps each one below it.
  failurePolicy: Ignore
  paramKind: {apiVersion: hostports.dev/v1alpha1, kind: HostPortPoolSummary}
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [daemonsets, deployments, statefulsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
  matchConditions:
  - name: has-a-new-host-port
    expression: >-
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template).spec]
      .exists(spec, (spec.containers + spec.?initContainers.orValue([]))
      .exists(c, has(c.ports) && (spec.?hostNetwork.orValue(false) || c.ports.exists(p, has(p.hostPort))))) &&
      (request.operation == 'CREATE' || (request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template) != (request.kind.kind == 'Pod' ? dyn(oldObject) : request.kind.kind == 'CronJob' ? dyn(oldObject).spec.jobTemplate.spec.template : dyn(oldObject).spec.template)) &&
      !('system:nodes' in request.userInfo.?groups.orValue([]))
  variables:
  - name: pod
    expression: "(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)"
  # The ports of each container that has any. There is nothing to check if our scheduler places the pod.
  - name: declared
    expression: >-
      variables.pod.spec.?nodeName.orValue('') == '' &&
      (variables.pod.spec.schedulerName == 'hostport-scheduler' ||
      variables.pod.spec.schedulerName == 'default-scheduler' && request.kind.kind != 'Pod' &&
      variables.pod.?metadata.?annotations.orValue({}).exists(key, (size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')))) ? [] :
      (variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).map(c, has(c.ports), c.ports)
  - name: count
    expression: variables.declared.map(ports, size(ports)).sum()
  - name: few
    expression: variables.count + 3 * size(variables.declared) <= 50000
  # The bitmap with one character for each port, which is "#" inside a pool.
  - name: pages
    expression: >-
      params.bitmap.replace('-', '0000000000000000000000000000000000000000000000000000000000000000')
      .replace('+', 'ffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff')
      .replace('0', '....')
      .replace('1', '...#')
      .replace('2', '..#.')
      .replace('3', '..##')
      .replace('4', '.#..')
      .replace('5', '.#.#')
      .replace('6', '.##.')
      .replace('7', '.###')
      .replace('8', '#...')
      .replace('9', '#..#')
      .replace('a', '#.#.')
      .replace('b', '#.##')
      .replace('c', '##..')
      .replace('d', '##.#')
      .replace('e', '###.')
      .replace('f', '####')
      .split(',')
  # The containers that have a host port inside a pool.
  - name: offenders
    expression: >-
      !variables.few || !has(params.pools) ? [] :
      (variables.pod.spec.?hostNetwork.orValue(false) ?
      variables.declared.filter(ports, ports.exists(p, variables.pages[p.containerPort / 256].charAt(p.containerPort % 256) == '#')) :
      variables.declared.filter(ports, ports.exists(p, variables.pages[p.?hostPort.orValue(0) / 256].charAt(p.?hostPort.orValue(0) % 256) == '#')))
  # Only the message reads this, so here the cost limit loses no more than the number.
  - name: port
    expression: >-
      (variables.pod.spec.?hostNetwork.orValue(false) ?
      variables.offenders[0].transformMap(i, p, variables.pages[p.containerPort / 256].charAt(p.containerPort % 256) == '#', p.containerPort) :
      variables.offenders[0].transformMap(i, p, variables.pages[p.?hostPort.orValue(0) / 256].charAt(p.?hostPort.orValue(0) % 256) == '#', p.?hostPort.orValue(0)))
      .transformList(i, port, int(port)).min()
  validations:
  - expression: variables.few || !has(params.pools)
    message: "the pod has too many ports to check that none is inside a pool: declare fewer, or set schedulerName to hostport-scheduler and no nodeName"
  - expression: size(variables.offenders) == 0
    message: "a host port is inside a pool and may already be assigned to another pod: choose a port outside the pools, or set schedulerName to hostport-scheduler and no nodeName"
    messageExpression: >-
      size(variables.offenders) == 0 ? '' :
      'host port ' + string(variables.port) + ' is inside the pool ' +
      string(params.pools).split(' ').map(entry, entry.split('='))
      .filter(pool, pool[1].split(',').map(part, part.findAll('[0-9]+')).map(ends, size(ends) > 0, [int(ends[0]), int(ends[size(ends) - 1])])
      .exists(r, r[0] <= variables.port && variables.port <= r[1]))[0][0] +
      ' and may already be assigned to another pod: choose a port outside the pools, or set schedulerName to hostport-scheduler and no nodeName'

---
# Source: hostport-scheduler/templates/policy-warnings.yaml
# Warns of what is valid, and yet leaves a pod without the port that its author meant.
# internal/mistakes says the same in an event, for pods whose author does not see this.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: warnings.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [daemonsets, deployments, statefulsets]}
    - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [cronjobs, jobs]}
    - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicasets]}
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicationcontrollers]}
  # What a controller makes is passed over, because nobody reads the warnings that it gets. The API server
  # works out every variable twice, so a pod is also passed over if it has nothing that a warning is about.
  matchConditions:
  - name: written-by-a-person-and-may-be-wrong
    expression: >-
      !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)) &&
      (has(object.metadata.labels) && object.metadata.labels.exists(key, key.matches('(?i)host-?p|^req[a-z]*[.-]host')) || (request.kind.kind == 'Pod' ?
      (dyn(object).spec.schedulerName == 'hostport-scheduler' ||
      has(object.metadata.annotations) && object.metadata.annotations.exists(key, key.matches('(?i)host-?p|^req[a-z]*[.-]host'))) &&
      (object.metadata.?annotations.orValue({}).exists(key, value,
      size(key) > 22 && key.startsWith('request.hostports.dev/') ? value.matches(r'(?i),[\s\v\x85\pZ]*(keep)') : key.matches('(?i)host-?p|^req[a-z]*[.-]host')) ||
      (dyn(object).spec.containers + dyn(object).spec.?initContainers.orValue([])).exists(c,
      has(c.ports) || has(c.startupProbe) || has(c.livenessProbe) || has(c.readinessProbe) || has(c.lifecycle) ||
      has(c.env) && c.env.exists(own, [own.?valueFrom.?fieldRef.?fieldPath.orValue('')].exists(path, path.contains('port.hostports.dev/') &&
      !object.metadata.?annotations[?('request.hostports.dev/' + path.split('/')[1].replace("']", ''))].hasValue())))) :
      object.metadata.?annotations.orValue({}).exists(key, key.matches('(?i)host-?p|^req[a-z]*[.-]host')) || dyn(object).spec.?jobTemplate.?metadata.?annotations.orValue({}).exists(key, key.matches('(?i)host-?p|^req[a-z]*[.-]host')) ||
      [(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)].exists(pod, pod.spec.schedulerName == 'hostport-scheduler' ||
      pod.?metadata.?annotations.orValue({}).exists(key, key.matches('(?i)host-?p|^req[a-z]*[.-]host')) || pod.?metadata.?labels.orValue({}).exists(key, key.matches('(?i)host-?p|^req[a-z]*[.-]host')))))
  variables:
  - name: pod
    expression: "(request.kind.kind == 'Pod' ? dyn(object) : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template : dyn(object).spec.template)"
  # Other names, and more than 64, are refused.
  - name: names
    expression: >-
      [variables.pod.?metadata.?annotations.orValue({}).filter(key, size(key) > 22 && key.matches('^request[.]hostports[.]dev/[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
      .transformList(i, key, i < 64, key.split('/')[1])][0].sort()
  # For "HTTP/udp, count=2": {name, port: "http", protocols: ["UDP"], count: 2, pool: "default", replaces: "", env: ""}
  - name: parsed
    expression: >-
      variables.names.map(name, [string(variables.pod.metadata.annotations['request.hostports.dev/' + name])]
      .map(value, (size(value) > 256 ? '' : value).split(',', 12))
      .map(parts, [parts[0].lowerAscii().trim()].map(head, head.matches('^[0-9]*$') ? [head, 'tcp'] : head.contains('/') ? head.split('/', 2) : ['', head])
      .map(head, [parts.transformList(i, part, i > 0 && part.contains('='), part.split('=', 2)).map(pair, [pair[0].trim().lowerAscii(), pair[1].trim()])]
      .map(options, {
        'name': dyn(name), 'port': dyn(head[0].trim()),
        'protocols': dyn(['TCP', 'UDP', 'SCTP'].filter(protocol, head[1].contains(protocol.lowerAscii()))),
        'count': dyn([(options.map(option, option[0] == 'count', option[1]) + [''])[0]].map(count, count == '' ? 1 : (count.matches('^0*[0-9]{1,5}$') ? int(count) : 0))[0]),
        'pool': dyn([(options.map(option, option[0] == 'pool', option[1]) + [''])[0]].map(pool, pool == '' ? 'default' : pool)[0]),
        'replaces': dyn((options.map(option, option[0] == 'replaces', option[1]) + [''])[0].lowerAscii()),
        'env': dyn((options.map(option, option[0] == 'env', option[1]) + [''])[0])})[0])[0])[0])
  - name: onHost
    expression: variables.pod.spec.?hostNetwork.orValue(false) == true
  - name: anyReplaces
    expression: variables.names.exists(name, variables.pod.metadata.annotations['request.hostports.dev/' + name].matches(r'(?i),[\s\v\x85\pZ]*(replaces)'))
  # The containers and the sidecars, each as [JSON path, container].
  - name: lifelong
    expression: >-
      variables.pod.spec.containers.transformList(i, c, [dyn('/spec/containers/' + string(i)), dyn(c)]) +
      variables.pod.spec.?initContainers.orValue([]).transformList(i, c, c.?restartPolicy.orValue('') == 'Always', [dyn('/spec/initContainers/' + string(i)), dyn(c)])
  # The ports that the author declared, starting with those that an earlier run has removed, which have no path.
  - name: authored
    expression: >-
      (variables.onHost ? string(variables.pod.metadata.annotations[?'hostports.dev/replaced'].orValue('')) : '')
      .findAll('[-a-z0-9]*:[0-9]{1,5}/(TCP|UDP|SCTP)').map(entry, entry.replace('/', ':').split(':'))
      .map(entry, {'name': dyn(entry[0]), 'number': dyn(int(entry[1])), 'protocol': dyn(entry[2]), 'path': dyn(''), 'fixed': dyn(false)}) +
      [variables.lifelong.map(entry, entry[1].?ports.orValue([]).transformList(i, p, {
        'name': dyn(p.?name.orValue('')), 'number': dyn(p.?containerPort.orValue(0)), 'protocol': dyn(p.?protocol.orValue('TCP')),
        'path': dyn(string(entry[0]) + '/ports/' + string(i)), 'fixed': dyn(variables.onHost || p.?hostPort.orValue(0) != 0)}))][0].flatten()
  # Each request with the container port that it refers to, or 0, and with the entries of "authored" that it replaces.
  - name: resolved
    expression: >-
      variables.parsed.map(r, [string(r.replaces != '' ? r.replaces : r.port)]
      .map(given, given.matches('^[0-9]*$') ? (given.matches('^0*[0-9]{1,5}$') ? int(given) : 0) : int((variables.authored.map(p, p.name == given, p.number) + [dyn(0)])[0]))
      .map(number, {'request': dyn(r), 'number': dyn(number),
        'replaced': dyn(r.replaces == '' ? [] : variables.authored.filter(p, p.number == number && p.protocol in r.protocols))})[0])
  - name: probes
    expression: >-
      [variables.lifelong.map(entry, (
      (has(entry[1].startupProbe) ? [[dyn('startupProbe'), dyn(entry[1].startupProbe)]] : [])
      + (has(entry[1].livenessProbe) ? [[dyn('livenessProbe'), dyn(entry[1].livenessProbe)]] : [])
      + (has(entry[1].readinessProbe) ? [[dyn('readinessProbe'), dyn(entry[1].readinessProbe)]] : []))
      .map(named, !has(named[1].exec) && (has(named[1].httpGet) || has(named[1].tcpSocket) || has(named[1].grpc)), {
        'path': dyn(string(entry[0]) + '/' + string(named[0])), 'containerPath': entry[0], 'container': entry[1], 'probe': named[1],
        'kind': dyn(has(named[1].httpGet) ? 'httpGet' : has(named[1].tcpSocket) ? 'tcpSocket' : 'grpc'),
        'action': dyn(has(named[1].httpGet) ? named[1].httpGet : has(named[1].tcpSocket) ? named[1].tcpSocket : named[1].grpc)}))][0].flatten()
      .map(p, [p.action.?port.orValue(0)].map(port, [(type(port) != string ? port : (p.container.?ports.orValue([]).map(own, own.?name.orValue('') == port, dyn(own.?containerPort.orValue(0))) + [dyn(port)])[0])]
      .map(found, {'at': dyn(p), 'port': dyn(port), 'unknown': dyn(type(found) == string),
        'followed': dyn(type(found) != string && !(variables.onHost && variables.anyReplaces) ? [] :
        (type(found) != string ? [] : variables.resolved.filter(r, r.request.name == port && 'TCP' in r.request.protocols)) +
        variables.resolved.filter(r, r.replaced.exists(gone, gone.protocol == 'TCP' && (type(found) == string ? gone.name == found : gone.number == found))))})[0])[0])
      .filter(p, p.unknown || size(p.followed) > 0)
  # The entries of variables.lifelong whose author has written the helper into a probe or a hook.
  - name: runningHelper
    expression: >-
      variables.lifelong.filter(entry,
      entry[1].?startupProbe.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?livenessProbe.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?readinessProbe.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?lifecycle.?postStart.?exec.?command[?0].orValue('') == '/hostports/probe'
      || entry[1].?lifecycle.?preStop.?exec.?command[?0].orValue('') == '/hostports/probe')
  # A template has yet to meet the mutating policy.
  - name: willMutate
    expression: request.kind.kind != 'Pod'
  - name: outer
    expression: "request.kind.kind == 'Pod' ? [] : [dyn(object).metadata, ?dyn(object).spec.?jobTemplate.?metadata]"
  - name: misspelt
    expression: >-
      [(variables.outer + [?variables.pod.?metadata]).map(meta,
      meta.?annotations.orValue({}).transformList(key, value, !(size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')) && (key.matches('(?i)^req[a-z]*[.-]host|host-?ports?[.a-z]*/req') || key.matches('(?i)host-?ports?[./]') && value.matches(r'(?i)^\s*([-0-9a-z]+/)?(tcp|udp|sctp)\s*($|[,+])')), string(key)) +
      meta.?labels.orValue({}).transformList(key, value, (key.matches('(?i)^req[a-z]*[.-]host|host-?ports?[.a-z]*/req') || key.matches('(?i)host-?ports?[./]') && value.matches(r'(?i)^\s*([-0-9a-z]+/)?(tcp|udp|sctp)\s*($|[,+])')), string(key)))][0].flatten()
  - name: misplaced
    expression: >-
      [variables.outer.map(meta, meta.?annotations.orValue({}).transformList(key, value,
      (size(key) > 22 && key.matches('^(?i)request[.]hostports[.]dev/')) && !variables.pod.?metadata.?annotations[?key].hasValue(), string(key)))][0].flatten()
  - name: unrequested
    expression: >-
      [(variables.pod.spec.containers + variables.pod.spec.?initContainers.orValue([])).map(c, c.?env.orValue([])
      .map(own, has(own.valueFrom) && has(own.valueFrom.fieldRef), string(own.valueFrom.fieldRef.fieldPath))
      .map(path, path.startsWith("metadata.annotations['port.hostports.dev/") || path.startsWith("metadata.annotations['last-port.hostports.dev/"),
      path.split('/')[1].replace("']", '')).filter(name, !variables.pod.?metadata.?annotations[?('request.hostports.dev/' + name)].hasValue()))][0].flatten()
  # A hostPort on the pod network is passed over if it has nothing to do with any request.
  - name: fixed
    expression: >-
      !variables.lifelong.exists(entry, has(entry[1].ports)) || size(variables.names) == 0 ? [] :
      variables.authored.map(p, p.fixed && !variables.resolved.exists(r, r.replaced.exists(gone, gone.path == p.path)) &&
      (variables.onHost || variables.resolved.exists(r, r.request.name == p.name ||
      r.number > 0 && r.number <= p.number && int(p.number) < int(r.number) + int(r.request.count))), string(p.number))
  # The requests that are named after a declared port, and yet are not forwarded to it.
  - name: namesakes
    expression: >-
      variables.onHost || !variables.lifelong.exists(entry, entry[1].?ports.orValue([]).exists(p, p.?name.orValue('') in variables.names)) ? [] :
      variables.authored.map(p, !p.fixed &&
      variables.resolved.exists(r, r.request.name == p.name && r.number == 0 && p.protocol in r.request.protocols), string(p.name))
  - name: hasHandlers
    expression: >-
      variables.lifelong.exists(entry, has(entry[1].startupProbe) || has(entry[1].livenessProbe) || has(entry[1].readinessProbe) || has(entry[1].lifecycle)) &&
      size(variables.names) > 0
  # Each is "CONTAINER has a probe or hook on port PORT".
  - name: dead
    expression: >-
      !variables.hasHandlers ? [] :
      variables.probes.map(p, !(variables.willMutate && size(p.followed) > 0 && !variables.onHost && p.followed[0].number > 0),
      string(p.at.container.name) + ' has a probe or hook on port ' + string(p.port)) +
      [variables.lifelong.map(entry, [?entry[1].?lifecycle.?postStart.?httpGet.?port, ?entry[1].?lifecycle.?preStop.?httpGet.?port].map(port,
      [(type(port) != string ? port : (entry[1].?ports.orValue([]).map(own, own.?name.orValue('') == port, dyn(own.?containerPort.orValue(0))) + [dyn(port)])[0])].exists(found, type(found) == string || variables.onHost &&
      variables.resolved.exists(r, r.replaced.exists(gone, gone.protocol == 'TCP' && gone.number == found))),
      string(entry[1].name) + ' has a probe or hook on port ' + string(port)))][0].flatten()
  # Each is "CONTAINER has a probe with $(VARIABLE)".
  - name: unexpanded
    expression: >-
      !variables.hasHandlers ? [] :
      [variables.lifelong.map(entry, [[?entry[1].?startupProbe.?exec.?command, ?entry[1].?livenessProbe.?exec.?command, ?entry[1].?readinessProbe.?exec.?command]
      .map(command, command.map(word, string(word)).join(' ').replace('$$', '').findAll('[$][(][-._A-Za-z0-9]+[)]').map(reference,
      reference.startsWith('$(HOSTPORT_') || variables.parsed.exists(r, reference == '$(' + string(r.env) + ')'),
      string(entry[1].name) + ' has a probe with ' + reference))][0].flatten())][0].flatten()
  - name: withoutHelper
    expression: >-
      !variables.hasHandlers ? [] :
      variables.runningHelper.map(entry, !entry[1].?volumeMounts.orValue([]).exists(mount, mount.mountPath == '/hostports'), string(entry[1].name))
  # The API server works out a message even where the validation has passed.
  validations:
  - expression: size(variables.misspelt) == 0
    messageExpression: "size(variables.misspelt) == 0 ? '' : variables.misspelt.min() + ' asks for no host port: write it as the annotation request.hostports.dev/NAME'"
  - expression: size(variables.misplaced) == 0
    messageExpression: >-
      size(variables.misplaced) == 0 ? '' : 'annotation ' + variables.misplaced.min() + ' does nothing on the ' + request.kind.kind +
      " itself: move it to the pod template's annotations"
  - expression: size(variables.unrequested) == 0
    messageExpression: >-
      size(variables.unrequested) == 0 ? '' : 'a variable reads the port ' + variables.unrequested.min() +
      ', which the pod does not request, so it will be empty: add the annotation request.hostports.dev/' + variables.unrequested.min() +
      ', or give kubectl debug the flag --keep-annotations'
  - expression: size(variables.fixed) == 0
    messageExpression: >-
      size(variables.fixed) == 0 ? '' : 'container port ' + variables.fixed[0] +
      ' is a fixed host port, so a node can run only one such pod despite its requests: add replaces=' + variables.fixed[0] + ' to a request, or remove the port'
  - expression: size(variables.namesakes) == 0
    messageExpression: >-
      size(variables.namesakes) == 0 ? '' : 'the request ' + variables.namesakes[0] +
      ' is forwarded to its assigned number in the pod, and not to the declared port of that name: start its value with ' + variables.namesakes[0] + '/, or remove the port'
  - expression: size(variables.dead) == 0
    messageExpression: "size(variables.dead) == 0 ? '' : 'container ' + variables.dead[0] + ' that can never reach it: only probes on TCP requests are rewritten, with probes.enabled on Kubernetes 1.36 or later, so write an exec that reads the HOSTPORT_ variable instead'"
  - expression: size(variables.unexpanded) == 0
    messageExpression: >-
      size(variables.unexpanded) == 0 ? '' : 'container ' + variables.unexpanded[0] +
      ', which the kubelet cannot expand there: run the command with sh -c, and write the variable without brackets'
  - expression: size(variables.withoutHelper) == 0
    messageExpression: >-
      size(variables.withoutHelper) == 0 ? '' : 'container ' + variables.withoutHelper[0] +
      " runs /hostports/probe, which is added only with probes.enabled on Kubernetes 1.36 or later: turn that on, or run a program of the image's own"
  - expression: request.kind.kind != 'Pod' || !object.metadata.?annotations[?'hostports.dev/rewritten'].hasValue()
    message: >-
      admission has rewritten the pod's schedulerName, or a port, probe, variable or its readinessGates for its requests, so applying this file
      a second time will be forbidden: leave out "schedulerName: default-scheduler", or use kubectl create or a Deployment
  - expression: >-
      request.kind.kind in ['Pod', 'StatefulSet'] ||
      !variables.names.exists(name, variables.pod.metadata.annotations['request.hostports.dev/' + name].matches(r'(?i),[\s\v\x85\pZ]*(keep)'))
    message: "keep holds ports for a pod's name, and these pods get new names, so they never come back to them: use a StatefulSet, or drop keep"

---
# Source: hostport-scheduler/templates/agent-check.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: agent-check.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: agent-check.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/controller-policy.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: controller.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: claims.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/policy-assignments.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: updates.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: fencing.hostports.dev
  validationActions: [Deny]
  paramRef:
    namespace: kube-system
    name: "hostport-scheduler"
    parameterNotFoundAction: Allow

---
# Source: hostport-scheduler/templates/policy-pools.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: pools.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: pools.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/policy-requests.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: requests.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: requests.hostports.dev
  validationActions: [Deny]

---
# Source: hostport-scheduler/templates/policy-static-ports-fixed.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: static-ports-fixed.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: static-ports-fixed.hostports.dev
  validationActions: [Warn, Audit]

---
# Source: hostport-scheduler/templates/policy-static-ports.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: static-ports.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: static-ports.hostports.dev
  validationActions: [Warn, Audit]
  # Given a name, the API server would ask itself for a missing summary on every request.
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow

---
# Source: hostport-scheduler/templates/policy-warnings.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: warnings.hostports.dev
  labels:
    app.kubernetes.io/part-of: hostport-scheduler
    app.kubernetes.io/version: "0.2.0"
spec:
  policyName: warnings.hostports.dev
  validationActions: [Warn]
