---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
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
