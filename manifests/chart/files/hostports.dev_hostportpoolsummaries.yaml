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
          HostPortPoolSummary says which HostPortPool has each port. The leading scheduler
          writes it for the admission policy on static ports, which would otherwise run once
          for every pool on every new pod. A cluster has one, named "cluster". Do not edit it.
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
          pages:
            description: |-
              Pages has one character for each port from 0 to 65535, 256 to a page:
              the letter of the port's pool, or a dot if it is in none.
            items:
              maxLength: 256
              minLength: 256
              type: string
            maxItems: 256
            minItems: 256
            type: array
            x-kubernetes-list-type: atomic
          pools:
            additionalProperties:
              type: string
            description: Pools maps a letter to the name of each pool that serves.
            type: object
            x-kubernetes-map-type: atomic
        required:
        - pages
        type: object
        x-kubernetes-validations:
        - message: the only summary is named cluster, and the scheduler writes it
          rule: self.metadata.name == 'cluster'
    served: true
    storage: true
