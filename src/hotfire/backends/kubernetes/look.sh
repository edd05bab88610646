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
  card=/sys/class/drm/${node##*/}/device product= device= parts=SPX offered=0
  read -r total < "$card/mem_info_vram_total" && read -r used < "$card/mem_info_vram_used" || continue
  # The first partition of a GPU shows the memory of them all.
  read -r parts < "$card/current_compute_partition"; [ "${parts:-SPX}" = SPX ] || continue
  for properties in /sys/class/kfd/kfd/topology/nodes/*/properties; do
    while read -r name value; do
      [ "$name $value" = "drm_render_minor ${node##*D}" ] || continue
      while read -r name value; do [ "$name" = size_in_bytes ] && offered=$value; done < "${properties%/*}/mem_banks/0/properties"
    done < "$properties"
  done
  # A processor's own GPU computes in the host's memory, which these files leave out.
  [ "$offered" -gt $((total + total / 10)) ] && continue
  read -r product < "$card/product_name" || read -r device < "$card/device"
  echo "amd ${node##*/} $total $used ${product:-AMD GPU $device}"
done
report=$(nvidia-smi -q -x)
# If nothing here has opened a GPU by now, the memory in that report is another pod's.
for open in /proc/[0-9]*/fd/*; do
  if [ "$open" -ef /dev/nvidiactl ] || [ "$open" -ef /dev/kfd ]; then echo "opened yes"; break; fi
done
echo "report $report"
