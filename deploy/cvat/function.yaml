# A CVAT interactor that forwards each click to a tvseg service. See docs/annotation.md.

metadata:
  name: tvseg
  namespace: cvat
  annotations:
    name: tvseg
    version: "2"
    type: interactor
    spec: ""
    min_pos_points: "0"
    min_neg_points: "0"
    startswith_box_optional: "true"
    help_message: Click the object or draw a box around it. Right-click what does not belong to it.

spec:
  description: Interactive object selection on a CPU
  runtime: python:3.11  # Nuclio's own runtime. The service has its own Python.
  handler: main:handle_event
  eventTimeout: 120s
  build:
    image: cvat.tvseg
    baseImage: python:3.11-slim
  triggers:
    http:
      kind: http
      numWorkers: 4
      workerAvailabilityTimeoutMilliseconds: 10000
      attributes:
        maxRequestBodySize: 268435456
  platform:
    attributes:
      restartPolicy:
        name: always
        maximumRetryCount: 3
      mountMode: volume
