#!/bin/bash
# Waits until the autoscaling group $1 wants this machine gone, drains the worker, and then lets the machine go.
set -euo pipefail
service=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254}

metadata() {
  local token
  token=$(curl -fsS -m 5 -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$service/latest/api/token")
  curl -fsS -m 5 -H "X-aws-ec2-metadata-token: $token" "$service/latest/meta-data/$1"
}

until [ "$(metadata autoscaling/target-lifecycle-state)" = Terminated ]; do
  sleep 5
done
action=(--auto-scaling-group-name "$1" --lifecycle-hook-name drain --instance-id "$(metadata instance-id)")
# The stop goes on when its wait is cut short.
until timeout 60 systemctl stop porpoise-worker.service; do
  aws autoscaling record-lifecycle-action-heartbeat "${action[@]}" || sleep 5
done
aws autoscaling complete-lifecycle-action "${action[@]}" --lifecycle-action-result CONTINUE
