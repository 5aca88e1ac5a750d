# porpoise secret set github_hook; porpoise apply examples/github.yaml
# In GitHub, add a webhook for https://YOUR-GATEWAY/hooks/github with the same secret.
name: github
description: Runs for each push to main
params:
  repository: { type: string, required: true }
  commit: { type: string, required: true }
webhook:
  verify: github
  secret: github_hook
  if: event.type == "push" and event.body.ref == "refs/heads/main"
  params:
    repository: ${{ event.body.repository.full_name }}
    commit: ${{ event.body.after }}

tasks:
  build:
    shell: echo "building $repository at $commit"
