run:
  description: Run a shell script.
  params:
    script: {type: string}
  required: [script]
