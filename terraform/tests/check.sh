#!/usr/bin/env bash
# Lints, validates and tests the modules under Terraform and OpenTofu. It reaches no cloud.
set -euo pipefail
cd "$(dirname "$0")/../.."
. terraform/tests/tools.sh

scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
tflint --chdir terraform --recursive
for program in terraform tofu; do
  "$program" fmt -check -recursive terraform
  # Each program writes lock files of its own.
  cp -r terraform "$scratch/$program"
  for step in test:examples/small validate:examples/production test:node test:aws; do
    echo "$program $step"
    "$program" -chdir="$scratch/$program/${step#*:}" init > /dev/null
    "$program" -chdir="$scratch/$program/${step#*:}" "${step%:*}" -no-color
  done
done
