# porpoise run examples/http.yaml -p api=URL --secret token=@token.txt
# Against a local `porpoise server`, `api` needs no value and the token is its DATA/admin-token.
name: http
description: Calls an API with a secret, and uses its answer
params:
  api: http://127.0.0.1:7470

tasks:
  fetch:
    http:
      url: ${{ params.api | raw }}/v1/workers
      query: { limit: 10 }
      headers: { Authorization: "Bearer ${{ secrets.token }}" }
    timeout: 30s
  report:
    needs: [fetch]
    shell: echo "workers at work, ${{ tasks.fetch.outputs.json["items"] | length }}"
