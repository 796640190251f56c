name: stocked
summary: Has a resource, a store and a metric.
description: Shows its resource's content as its status message.
resources:
  motto: {type: file, filename: motto.txt}
storage:
  data: {type: filesystem}
