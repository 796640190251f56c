options:
  state: {type: string, default: active, description: The workload state to report.}
  ssh-password: {type: string, description: Stands for any text.}
  refusals: {type: int, default: 0, description: How many logins the VNF refuses.}
