# shellcheck shell=bash
# Sourced from the repository's root. Installs Terraform, OpenTofu, their providers and linters under target.
tools=$PWD/target/terraform
if [ ! -e "$tools/plugins/registry.opentofu.org" ]; then
  micromamba create --yes --quiet --prefix "$tools" --channel conda-forge terraform=1.15.5 opentofu=1.11.5 \
    terraform-provider-aws=6.46.0 terraform-provider-random=3.9.0 tflint=0.62.1 buf=1.66.0
  # OpenTofu looks for providers under its own registry's name.
  cp -rs "$tools/plugins/registry.terraform.io" "$tools/plugins/registry.opentofu.org"
fi
export PATH=$tools/bin:$PATH CHECKPOINT_DISABLE=1 TF_IN_AUTOMATION=1 TF_CLI_ARGS_init=-plugin-dir=$tools/plugins
export AWS_EC2_METADATA_DISABLED=true TF_CLI_CONFIG_FILE=/dev/null
