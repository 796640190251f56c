generate-ssh-key: {description: Fails as if there were a key already.}
get-ssh-public-key: {description: Gives the key.}
verify-ssh-credentials: {description: Logs in to the VNF.}
run:
  description: Runs a shell script.
  params:
    script: {type: string}
echo:
  description: Gives back its parameters.
  params:
    count: {type: integer}
    model_name: {type: string}
    routes: {type: array}
