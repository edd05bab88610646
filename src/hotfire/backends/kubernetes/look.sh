# Prints what a container sees of its node, a fact on each line, and then nvidia-smi's report. Only sh is needed.
while IFS=: read -r name value; do
  case $name in "model name"*) echo "cpu $value"; break ;; esac
done < /proc/cpuinfo
read -r online < /sys/devices/system/cpu/online; echo "online $online"
read -r _ total _ < /proc/meminfo; echo "memory $total"
read -r release < /proc/sys/kernel/osrelease; echo "kernel $release"
read -r version < /sys/module/amdgpu/version; echo "amdgpu ${version:-$release}"
for found in /usr/local/lib/python3*/*-packages/*.dist-info /opt/*/lib/python3*/site-packages/*.dist-info; do
  echo "package ${found##*/}"
done
for node in /dev/dri/renderD*; do
  card=/sys/class/drm/${node##*/}/device product= device=
  read -r total < "$card/mem_info_vram_total" && read -r used < "$card/mem_info_vram_used" || continue
  read -r product < "$card/product_name" || read -r device < "$card/device"
  echo "amd ${node##*/} $total $used ${product:-AMD GPU $device}"
done
report=$(nvidia-smi -q -x)
# If nothing here has opened a GPU by now, the memory in that report is another pod's.
for open in /proc/[0-9]*/fd/*; do
  if [ "$open" -ef /dev/nvidiactl ] || [ "$open" -ef /dev/kfd ]; then echo "opened yes"; break; fi
done
echo "report $report"
