run:
  description: Run a shell script.
  params:
    script: {type: string}
  required: [script]
typed:
  description: Give back the parameters.
  params:
    count: {type: integer}
    dry-run: {type: boolean}
namesakes:
  description: Give back parameters that are named like a call's own fields.
  params:
    model_name: {type: string}
    action_name: {type: string}
    total_timeout: {type: integer}
    model: {type: string}
    application-name: {type: string}
