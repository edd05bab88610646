# Ten times a second, prints: the container's memory, its OOM kills, the node's available KiB, and the memory in use
# on each of the AMD GPUs that the arguments name.
group=
while IFS=: read -r _ names path; do
  case ,$names, in ,,) root=/sys/fs/cgroup ;; *,memory,*) root=/sys/fs/cgroup/memory ;; *) continue ;; esac
  # A container may see its own cgroup at the root, or all of the node's.
  for folder in "$root" "$root$path"; do [ -e "$folder/memory.stat" ] && group=$folder; done
done < /proc/self/cgroup
events=$group/memory.events own=anon shared=shmem
[ -e "$group/memory.oom_control" ] && events=$group/memory.oom_control own=total_rss shared=total_shmem
while :; do
  used=0 kills=0 available=0 gpus=
  while read -r name value; do
    case $name in "$own" | "$shared") used=$((used + value)) ;; esac
  done < "$group/memory.stat"
  while read -r name value; do [ "$name" = oom_kill ] && kills=$value; done < "$events"
  while read -r name available _; do [ "$name" = MemAvailable: ] && break; done < /proc/meminfo
  for node; do
    read -r value < "/sys/class/drm/$node/device/mem_info_vram_used" || value=-1
    gpus="$gpus $value"
  done
  echo "$used $kills $available$gpus"
  sleep 0.1 || exit
done
