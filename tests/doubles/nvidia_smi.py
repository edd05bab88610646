"""nvidia-smi for a pod of the node's double: one GPU, whose memory in use is what the engine double writes down."""

import os
import sys
import time
from pathlib import Path

FOLDER = Path(os.environ["GPU_DOUBLE"])
TOTAL, NAME = (FOLDER / "gpus").read_text().strip().split(" ", 1)


def used_mib():
    return sum(int(file.read_text() or 0) for file in (FOLDER / "0").glob("[0-9]*")) >> 20


def memory(total, used):
    return f"<fb_memory_usage><total>{total}</total><reserved>0 MiB</reserved><used>{used}</used></fb_memory_usage>"


if "-x" in sys.argv:
    own, hidden = memory(f"{TOTAL} MiB", f"{used_mib()} MiB"), memory(*["Insufficient Permissions"] * 2)
    sliced = f"<mig_device><gpu_instance_id>3</gpu_instance_id>{own}</mig_device>"
    gpu = f"<mig_devices>{sliced}</mig_devices>{hidden}" if "IS_A_SLICE" in os.environ else own
    listed = sum(int(file.read_text() or 0) for file in (FOLDER / "0").glob("1")) >> 20
    gpu += f"<processes><process_info><used_memory>{listed} MiB</used_memory></process_info></processes>"
    print('<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log>')
    print("<driver_version>580.1</driver_version><cuda_version>13.0</cuda_version>")
    print(f"<gpu><product_name>{NAME}</product_name><uuid>GPU-0</uuid>{gpu}</gpu>\n</nvidia_smi_log>")
while "-lms" in sys.argv:
    print(f"GPU-0, {'[N/A]' if 'IS_A_SLICE' in os.environ else used_mib()}, 0x0000000000000000", flush=True)
    time.sleep(0.1)
