#!/usr/bin/env bash
# Prepares a Debian or Ubuntu host whose NVIDIA driver already works: Docker, the NVIDIA Container Toolkit,
# and a lock folder for all users. Usage: sudo runners/setup-host.sh USER, where USER runs the jobs.
set -euo pipefail

user=${1:?name the user that will run hotfire}
# A Jetson before JetPack 6 has no nvidia-smi.
[[ -f /etc/nv_tegra_release ]] || nvidia-smi --list-gpus

apt-get update
apt-get install --yes ca-certificates curl gnupg python3-venv
if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
  apt-get install --yes python3.11-venv || true
  command -v python3.11 python3.12 python3.13 python3.14 ||
    { echo "hotfire needs Python 3.11 or later, and apt has none; install one, and run this again" >&2; exit 1; }
  echo "python3 is too old for hotfire; use the one above"
fi
command -v docker || apt-get install --yes docker.io

if ! command -v nvidia-ctk; then
  keyring=/usr/share/keyrings/nvidia-container-toolkit-keyring.gpg
  curl --fail --silent --show-error --location https://nvidia.github.io/libnvidia-container/gpgkey |
    gpg --dearmor --yes --output "$keyring"
  echo "deb [signed-by=$keyring] https://nvidia.github.io/libnvidia-container/stable/deb/\$(ARCH) /" \
    >/etc/apt/sources.list.d/nvidia-container-toolkit.list
  apt-get update
  apt-get install --yes nvidia-container-toolkit
fi

# A restart stops every container, so it is done only for a change.
if ! docker info --format '{{json .Runtimes}}' | grep --quiet '"nvidia"'; then
  nvidia-ctk runtime configure --runtime=docker
  systemctl restart docker
fi

# Without these links, `systemctl daemon-reload` takes the GPUs from running containers.
if [[ $(docker info --format '{{.CgroupDriver}}') == systemd && ! -f /etc/nv_tegra_release ]]; then
  links=("$(command -v nvidia-ctk)" system create-dev-char-symlinks --create-all --load-kernel-modules)
  echo "ACTION==\"add\", DEVPATH==\"/bus/pci/drivers/nvidia\", RUN+=\"${links[*]}\"" \
    >/etc/udev/rules.d/71-nvidia-dev-char.rules
  "${links[@]}" || echo "The links in /dev/char could not be made" >&2
  echo "If containers still lose their GPUs (NVML: Unknown Error), set gpu_access: cdi in the runner's profile"
fi

usermod --append --groups docker "$user"

# The x line keeps the periodic clean-up of /tmp away from a lock that is in use.
printf '%s\n' 'd /tmp/hotfire-locks 1777 root root -' 'x /tmp/hotfire-locks' >/etc/tmpfiles.d/hotfire.conf
systemd-tmpfiles --create /etc/tmpfiles.d/hotfire.conf

echo "Done. Log in again as $user, and run: hotfire doctor"
