#!/usr/bin/env bash
# Runs the first of micromamba, mamba and conda that works here, on the operator's channels alone.
here=$(dirname "$0")
export MAMBA_ROOT_PREFIX=$here/root CONDA_PKGS_DIRS=$here/packages MAMBA_SSL_VERIFY=$SSL_CERT_FILE
export CONDA_REGISTER_ENVS=false CONDA_NOTIFY_OUTDATED_CONDA=false NO_COLOR=1
# With no network, every run would wait through them all.
export MAMBA_MAX_RETRIES=1 CONDA_REMOTE_MAX_RETRIES=1
IFS=, read -ra channels <<<"$CONDA_CHANNELS"
chmod +x "$here/program" 2>/dev/null
for program in micromamba mamba conda "$here/program"; do
  if "$program" --version >/dev/null 2>&1; then
    exec "$program" "$@" --yes --override-channels "${channels[@]/#/--channel=}"
  fi
done
echo "error: your micromamba, mamba or conda does not run in this sandbox"
exit 127
