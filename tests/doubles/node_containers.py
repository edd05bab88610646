"""For the nodes' double: a pod's containers, run in Docker as a kubelet would have them."""

import asyncio
import base64
import re
import shutil
import sys
from pathlib import Path

from hotfire.deployment.kubernetes.fields import quantity


async def docker(*words):
    process = await asyncio.create_subprocess_exec("docker", *words, stdout=-1, stderr=-1)
    output, errors = await process.communicate()
    return process.returncode, (errors if process.returncode else output).decode().strip()


def expanded(text, env):
    return re.sub(r"\$\$|\$\(([\w.-]+)\)", lambda found: env.get(found[1], found[0]) if found[1] else "$", text)


class PodFiles:
    """`data_of(kind, name)` gives a ConfigMap's or a Secret's data, or raises `LookupError`."""

    def __init__(self, pod, folder, claims, data_of):
        self.spec, self.folder, self.claims, self.data_of = pod["spec"], folder, claims, data_of

    async def _data(self, kind, name):
        data = await self.data_of(f"{kind.lower()}s", name)
        return {key: base64.b64decode(text).decode() for key, text in data.items()} if kind == "secret" else data

    async def environment(self, container):
        env = {}
        for source in container.get("envFrom", ()):
            kind = "secret" if "secretRef" in source else "configMap"
            data = await self._data(kind, source[f"{kind}Ref"]["name"])
            env |= {source.get("prefix", "") + name: value for name, value in data.items()}
        for each in container.get("env", ()):
            key, reference = next(iter(each.get("valueFrom", {"": {}}).items()))
            if key.endswith("KeyRef"):
                env[each["name"]] = (await self._data(key.removesuffix("KeyRef"), reference["name"]))[reference["key"]]
            else:
                env[each["name"]] = expanded(each.get("value", ""), env)
        return env

    async def _source(self, name):
        (volume,) = [each for each in self.spec["volumes"] if each["name"] == name]
        if "persistentVolumeClaim" in volume:
            return self.claims[volume["persistentVolumeClaim"]["claimName"]]
        (own := self.folder / name).mkdir(parents=True, exist_ok=True)
        for key, text in (
            await self._data("configMap", volume["configMap"]["name"]) if "configMap" in volume else {}
        ).items():
            (own / key).write_text(text)
        return own

    async def options(self, container, node):
        """Those of `docker run`, and the words after the image."""
        env, limits = await self.environment(container), container.get("resources", {}).get("limits", {})
        options = [f"--env={name}={value}" for name, value in env.items()]
        for mount in container.get("volumeMounts", ()):
            source = Path(await self._source(mount["name"]), mount.get("subPath", ""))
            options.append(f"--volume={source}:{mount['mountPath']}{':ro' * mount.get('readOnly', False)}")
        if "memory" in limits:
            options += [f"--{key}={int(quantity(limits['memory']))}" for key in ("memory", "memory-swap")]
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "cpuinfo").write_text(f"processor\t: 0\nmodel name\t: {node.cpu}\n")
        options.append(f"--volume={self.folder}/cpuinfo:/proc/cpuinfo:ro")
        if (asked := next((name for name in limits if name.startswith("nvidia.com/")), None)) and node.gpu_mib:
            options += self._gpu(node, is_a_slice="mig-" in asked)
        command, args = ([expanded(word, env) for word in container.get(key, ())] for key in ("command", "args"))
        return options + [f"--entrypoint={word}" for word in command[:1]], [*command[1:], *args]

    def _gpu(self, node, *, is_a_slice):
        gpus, program = self.folder / "gpu", self.folder / "nvidia-smi"
        (gpus / "0").mkdir(parents=True)
        (gpus / "gpus").write_text(f"{node.gpu_mib} Double {node.gpu_mib}\n")
        (gpus / "0/999999").write_text(str(node.held_by_others_mib << 20))
        (gpus / "control").touch()
        text = Path(__file__).with_name("nvidia_smi.py").read_text()
        program.write_text(f"#!{Path(sys.executable).resolve()} -S\n{text}")
        program.chmod(0o755)
        return [
            *(
                f"--volume={gpus}:/gpu",
                f"--volume={gpus}/control:/dev/nvidiactl",
                f"--volume={program}:/bin/nvidia-smi",
            ),
            *("--env=GPU_DOUBLE=/gpu", "--env=CUDA_VISIBLE_DEVICES=0", *["--env=IS_A_SLICE=1"] * is_a_slice),
        ]

    def remove(self):
        shutil.rmtree(self.folder, ignore_errors=True)
