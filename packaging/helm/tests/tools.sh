# shellcheck shell=bash
# Sourced from the repository's root. Installs Helm, Compose and a Python that reads YAML under target.
[ -x target/helm/bin/helm ] ||
  micromamba create --yes --quiet --prefix "$PWD/target/helm" --channel conda-forge kubernetes-helm=4.2.0 docker-compose=5.5.1 \
    python=3.11 pyyaml
export PATH=$PWD/target/helm/bin:$PATH:$PWD/target/tools/bin PYTHONDONTWRITEBYTECODE=1 PYTHONPATH=$PWD/packaging/helm/tests
