---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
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
          HostPortPoolSummary says which pool has each port. The controller writes it for the admission
          policy that refuses static ports inside a pool, which would otherwise run once for every
          pool on every new pod. A cluster has at most one, named "cluster". Do not edit it.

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
        - message: the only summary is named cluster, and the controller writes it
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
