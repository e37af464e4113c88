# The API through which Kueue and others ask an autoscaler for nodes before they create pods.
# Apply it only if `kubectl get crd provisioningrequests.autoscaling.x-k8s.io` finds none. Drover notices it without a restart.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: provisioningrequests.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  scope: Namespaced
  names:
    kind: ProvisioningRequest
    listKind: ProvisioningRequestList
    plural: provisioningrequests
    singular: provisioningrequest
    shortNames: [provreq, provreqs]
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Class, type: string, jsonPath: .spec.provisioningClassName}
        - {name: Accepted, type: string, jsonPath: '.status.conditions[?(@.type=="Accepted")].status'}
        - {name: Provisioned, type: string, jsonPath: '.status.conditions[?(@.type=="Provisioned")].status'}
        - {name: Failed, type: string, jsonPath: '.status.conditions[?(@.type=="Failed")].status'}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Provisioned")].message'}
      schema:
        openAPIV3Schema:
          description: Asks for room for a set of pods that don't exist yet.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: What is asked for. It can't be changed.
              type: object
              required: [podSets, provisioningClassName]
              x-kubernetes-validations:
                - {rule: self == oldSelf, message: the spec is immutable; create another request}
              properties:
                podSets:
                  description: The pods that need room together.
                  type: array
                  minItems: 1
                  maxItems: 32
                  items:
                    type: object
                    required: [podTemplateRef, count]
                    properties:
                      podTemplateRef:
                        description: A PodTemplate in the request's namespace.
                        type: object
                        required: [name]
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                      count:
                        description: How many pods will be made from the template.
                        type: integer
                        format: int32
                        minimum: 1
                provisioningClassName:
                  description: Chooses what the autoscaler does with the request, such as check-capacity.autoscaling.x-k8s.io.
                  type: string
                  maxLength: 253
                  pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$'
                parameters:
                  description: Settings whose meaning depends on the class.
                  type: object
                  maxProperties: 100
                  additionalProperties: {type: string, maxLength: 255}
            status:
              description: The autoscaler's answer.
              type: object
              properties:
                conditions:
                  description: How far the request has come, such as Accepted, Provisioned or Failed.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      type: {type: string, minLength: 1, maxLength: 316}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string, maxLength: 1024, pattern: '^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$'}
                      message: {type: string, maxLength: 32768}
                      lastTransitionTime: {type: string, format: date-time}
                      observedGeneration: {type: integer, format: int64, minimum: 0}
                provisioningClassDetails:
                  description: Results whose meaning depends on the class.
                  type: object
                  maxProperties: 64
                  additionalProperties: {type: string, maxLength: 32768}
