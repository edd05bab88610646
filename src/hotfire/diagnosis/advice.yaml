# What to do about a failure. The first entry of `messages` that fits wins; then come `runner`, the profile and `causes`.

# `line` matches the evidence. With `cause`, `runner` or `engine`, the entry is only for a finding of that kind.
messages:
  # Words that only one failure has
  - line: 'has no attribute all_special_tokens_extended|is already used by a Transformers config'
    text: This release does not fit the installed transformers. Pin an older transformers (pip_before helps), or upgrade the engine.
  - line: 'does not match flashinfer version|less than the minimum required version'
    text: The package that the evidence names is at a version that this release does not take. Install the version that it asks for.
  - line: 'CuDNN Compatibility Issue'
    text: Install the nvidia-cudnn version that the message names, or set SGLANG_DISABLE_CUDNN_CHECK=1.
  - line: 'greater than max_lora_rank'
    text: Raise --max-lora-rank to the adapter's rank.
  - line: 'chat_template is not set|default chat template is no longer allowed'
    text: The model has no chat template. Give one with --chat-template, or use the completions endpoint.
  - line: 'downloading or loading vocab file'
    text: It could not download the tiktoken vocabulary. Put the files in a folder, and set TIKTOKEN_ENCODINGS_BASE to it.
  - line: 'base 10: ''(GPU|MIG)-'
    text: This version takes only indexes in CUDA_VISIBLE_DEVICES, and no UUIDs.
  - line: 'Buffer overflow when allocating memory for batch_'
    text: FlashInfer's workspace is too small; the GPU is not full. Lower --max-num-seqs, or choose another attention back end.
  - line: 'backend is only supported on|backends are supported on|Head size \d+ is not supported'
    text: This attention back end does not fit the GPU or the model. Choose another (--attention-backend, or VLLM_ATTENTION_BACKEND).
  - line: 'increase the physical batch size|non-causal attention requires n_ubatch'
    text: Raise -ub and -b to the length of the longest input.
  - line: '(illegal|invalid) split file|failed to load GGUF split'
    text: Keep all parts of the split GGUF in one folder, and name the first (00001). Join them only with llama-gguf-split --merge.
  - line: 'no backends are loaded'
    text: Its ggml back end libraries were not found. Keep them beside the program, and start it from that folder.
  - line: 'unknown projector type|mismatch between text model'
    text: Use the --mmproj file that was made for this model, and a build as new as that file.
  - line: 'draft model vocab'
    text: Use a draft model with the same vocabulary as the main one.
  - line: 'cudart init failure: 999|failed to initialize CUDA: unknown error'
    text: Reload the nvidia_uvm module (rmmod, then modprobe), or reboot. A suspend often causes this.
  - line: 'fork/exec /tmp/.*permission denied'
    text: /tmp is mounted noexec. Point OLLAMA_TMPDIR or TMPDIR at a folder where programs may run.
  - line: 'nvls\.cc.*failure'
    text: NVLink SHARP could not be set up. Set NCCL_NVLS_ENABLE=0, or restart nvidia-fabricmanager.
  - line: 'is not defined for option .gpu-name'
    text: Triton's own ptxas is older than this GPU. Set TRITON_PTXAS_PATH to the ptxas of a newer CUDA toolkit.
  - line: 'hash of the compiled graph|vLLM failed to compile the model'
    text: Its compile cache may be stale. Remove ~/.cache/vllm/torch_compile_cache, or set VLLM_DISABLE_COMPILE_CACHE=1.
  - line: 'CAS service error'
    text: The download over Xet failed. Check the network, or set HF_HUB_DISABLE_XET=1.
  - line: 'is longer than 107 characters'
    text: A socket's path is too long. Use a shorter TMPDIR.
  - line: 'max_tokens_per_mm_item'
    text: Raise --max-num-batched-tokens to the size of one item, which the evidence gives.
  - line: 'unique IP address'
    text: Set VLLM_HOST_IP on each node to the address that Ray uses for it.
  - line: 'RayChannelTimeoutError'
    text: A Ray worker did not answer in time. If it is only slow, raise RAY_CGRAPH_get_timeout.
  - line: 'does not support float16'
    text: Use --dtype bfloat16, or on a GPU without it float32.
  - line: 'Not enough space for mamba cache'
    text: Lower --max-running-requests, or raise --max-mamba-cache-size.
  - line: 'num_max_dispatch_tokens_per_rank'
    text: Raise SGLANG_DEEPEP_NUM_MAX_DISPATCH_TOKENS_PER_RANK.
  - line: 'cudaHostRegister failed'
    text: That much host memory cannot be pinned. Lower --hicache-ratio or --hicache-size.
  - line: 'did not match any variant of untagged enum'
    text: The model's tokenizer.json is newer than this build's tokenizers library. Upgrade the engine, or tokenizers.
  - line: 'sharded is not supported for AutoModel'
    text: This version has no code of its own for the model, and so cannot shard it. Use --num-shard 1, or a newer version.
  - line: 'invalid tool call parser|invalid reasoning parser'
    text: This version has no such parser. Use a name that the evidence lists, or upgrade.
  - line: 'MKL_THREADING_LAYER=INTEL is incompatible'
    text: Set MKL_THREADING_LAYER=GNU.
  - line: 'x509: certificate signed by unknown|CERTIFICATE_VERIFY_FAILED'
    text: A proxy signs the connection again. Add its CA certificate to the trust store of the host or the image.
  - line: 'HTTPS is not supported|.https. scheme is not supported'
    text: This build cannot download. Fetch the file yourself and give it with -m, or build with -DLLAMA_OPENSSL=ON.
  - line: 'max_context_len <= mMaxContextLength|must be less than max sequence length'
    text: The request is longer than the engine was built for. Shorten it, or rebuild with a larger max_input_len and max_seq_len.
  - line: 'weight \S+\.qweight does not exist'
    text: The checkpoint is not quantised as --quantize says. Leave that flag out, or use a model in that format.

  # The runner
  - line: 'NVML: Unknown Error|NVMLError_Unknown'
    text: >-
      The container has lost its GPUs, as happens on systemctl daemon-reload. Restart it. To prevent that, give it the
      GPUs by CDI (gpu_access: cdi), or switch Docker to the cgroupfs driver.
  - line: 'Driver/library version mismatch'
    text: The NVIDIA driver was upgraded, and the old kernel module is still loaded. Reboot the host.
  - line: 'lib(cuda|nvidia-ml)\.so\.1'
    text: The NVIDIA driver's library is missing. Check the driver with nvidia-smi, and for containers the NVIDIA Container Toolkit and --gpus.
  - line: 'system not yet initialized'
    text: Start nvidia-fabricmanager, in exactly the driver's version. A host with NVSwitch needs it.
  - line: 'No HIP GPUs|ROCm-capable|/dev/kfd|Radeon card detected|hipErrorNoDevice|Tensile host: No devices|AMDSMI_STATUS'
    text: >-
      ROCm sees no GPU. Pass --device /dev/kfd --device /dev/dri to the container, put the user in the render and video
      groups, and check HIP_VISIBLE_DEVICES and rocminfo.
  - line: 'ErrorIncompatibleDriver|ERROR_INCOMPATIBLE_DRIVER'
    text: >-
      No Vulkan driver was found. Install the GPU's (such as mesa-vulkan-drivers), and check it with vulkaninfo.
      In a container, NVIDIA_DRIVER_CAPABILITIES has to include graphics.
  - line: 'CUDA (driver initialization failed|unknown error - this may)'
    text: CUDA cannot start on this host. Check the driver with nvidia-smi, and reload the nvidia_uvm module or reboot.
  - line: 'Python\.h: No such file'
    text: The compiler lacks Python's headers. Install python3-dev for the Python that runs the engine.
  - line: 'cannot find -lcuda\b|libcuda\.so cannot found'
    text: >-
      Triton cannot link against the driver's libcuda.so. Run ldconfig, or set TRITON_LIBCUDA_PATH and LIBRARY_PATH to its folder.
  - line: 'nvcc|CUDA_HOME|-lcudart|(cuda|cuda_runtime|curand\w*)\.h: No such'
    runner: compiler
    text: It compiles kernels as it starts, and needs the CUDA toolkit with nvcc. Use a devel image, or install it and set CUDA_HOME.
  - line: '[Nn]inja'
    runner: compiler
    text: It compiles kernels as it starts. Install ninja (ninja-build), and put it on the PATH.
  - line: 'uid not found|No username set|\$HOME is not defined'
    text: It runs as a uid with no entry in /etc/passwd. Set USER, and set HOME to a writable folder.
  - line: 'huggingface|/hub/'
    runner: permission
    text: >-
      The engine's user has no permission to write the hub cache. Give it that folder with chown, or point HF_HOME and
      HF_HUB_CACHE at a writable one.
  - line: 'bind: permission denied|error while attempting to bind.*permission denied'
    text: Only root may listen on a port below 1024. Choose a higher port.
  - line: 'An attempt was made to access a socket'
    text: Windows has reserved the port (netsh interface ipv4 show excludedportrange protocol=tcp). Choose another, or restart winnat.
  - line: 'cannot assign requested address'
    text: This host has no such address. Listen on 127.0.0.1 or 0.0.0.0.
  - line: '/tmp/.*([Nn]o space left|Disk quota)|([Nn]o space left|Disk quota).*/tmp/'
    text: The temporary folder is full. Free some disk space there, or point TMPDIR at a larger disk.
  - line: 'undefined symbol|symbol lookup error'
    text: >-
      The library that the evidence names was built against another version of torch, CUDA or ROCm. Reinstall the engine into a
      fresh environment with the versions that it pins, or rebuild that package.
  - line: '(GLIBC\w*|CXXABI)_[\d.]+. not found'
    text: The system's glibc or libstdc++ is older than this build needs. Use a newer base image or system, put a newer libstdc++ on LD_LIBRARY_PATH, or build from source.
  - line: 'lib(cu(dart|blas\w*|dnn\w*|sparse\w*|pti)|nccl|nvrtc|nvJitLink|nvinfer\w*|amdhip64|hipblas\w*|rocblas)\.so.*cannot open shared'
    text: >-
      This build wants another version of the CUDA or ROCm libraries than is installed. Use a build for yours, or install
      that version and add its folder to LD_LIBRARY_PATH.
  - line: 'cannot open shared object file|error while loading shared libraries'
    text: Install the system package with the library that the evidence names, or add its folder to LD_LIBRARY_PATH.
  - line: 'exec format error'
    text: The image or program is for another processor, such as amd64 on arm64. Use the build for this platform.
  - line: 'ImportError: cannot import name'
    text: Two packages are at versions that do not fit. Pin the one that the evidence names to what this release requires (pip_before helps).
  - line: 'ggml-metal\.metal'
    text: Set GGML_METAL_PATH_RESOURCES to the folder with ggml-metal.metal, or build with GGML_METAL_EMBED_LIBRARY=ON.

  # Memory
  - line: 'Not enough host memory available'
    text: The hierarchical cache does not fit in host memory. Lower --hicache-ratio or --hicache-size.
  - line: 'Too large swap space'
    text: Lower --swap-space, which is host memory for each GPU.
  - line: 'requires more system memory|too large for system'
    text: >-
      Use a smaller or more quantised model, shorten the context, or give it more host memory. Some versions count the page
      cache or the ZFS ARC as used.
  - line: 'Mamba cache blocks'
    text: Lower --max-num-seqs to the number of blocks that the evidence names, or raise --gpu-memory-utilization.
  - line: 'is less than requested memory for kv'
    text: Lower --kv-cache-memory-bytes or VLLM_CPU_KVCACHE_SPACE, or free some host memory.
  - line: 'sequence to completion|Impossible to fit'
    text: The KV cache cannot hold one whole sequence. Raise --kv_cache_free_gpu_memory_fraction, or lower --max_seq_len.
  - line: 'No enough cache entries'
    text: In this version cache_max_entry_count counts sequences. Raise it to at least max_batch_size.
  - line: 'memory capacity is unbalanced'
    text: One GPU has much less free than the others. Stop the other processes on it (nvidia-smi lists them), or use GPUs of one size.
  - line: 'on startup is less than desired GPU memory'
    text: Lower --gpu-memory-utilization, or stop the other programs on the GPU (nvidia-smi lists their processes).
  - line: 'Error in memory profiling'
    text: Another process took or freed memory on the GPU while the engine measured it. Give it the GPU alone, or start engines one by one.
  - line: 'busy or unavailable'
    text: Another process has the GPU in exclusive mode. Stop it, or run sudo nvidia-smi -c DEFAULT.
  - line: 'alloc_req_slots runs out of memory'
    text: Lower --max-running-requests.
  - line: 'warming up sampler'
    text: Lower --max-num-seqs, or else --gpu-memory-utilization.
  - line: 'Not enough memory to handle \d+ prefill'
    text: Lower --max-batch-prefill-tokens, and --max-input-tokens with it.
  - line: 'Not enough memory to handle \d+ total'
    text: Lower --max-batch-total-tokens or --max-total-tokens.
  - line: 'Requested buffer size exceeds device'
    text: One buffer is over the Vulkan driver's limit, however much is free. Lower the batch (-ub) or the context (-c), or turn on flash attention (-fa on).
  - line: 'kIOGPUCommandBufferCallbackErrorOutOfMemory|failed with status 5|recommended max working set|\[METAL\]|metal::malloc|MPS backend'
    text: >-
      It needs more than macOS lets the GPU have. Shorten the context, offload fewer layers or use a smaller quantisation;
      sudo sysctl iogpu.wired_limit_mb=N raises the limit.
  - line: 'Killed signal terminated program|FAILED: \[code=137\]|ninja: build stopped.*137'
    text: The compiler ran out of host memory while it built kernels. Set MAX_JOBS to a small number, such as 4.
  - line: 'running low on memory|exceeds the memory usage threshold|killed due to memory pressure|RayOutOfMemoryError'
    text: >-
      Ray killed a worker because the host's memory was nearly full. Give it more host memory, or lower the swap space.
      RAY_memory_usage_threshold sets that mark, and RAY_memory_monitor_refresh_ms=0 turns it off.
  - line: 'unable to mmap \d+ bytes|mmap failed'
    text: The weights could not be mapped. Give it more host memory, and check ulimit -v and vm.overcommit_memory.
  - line: 'signal(: |ed to shutdown with signal )(killed|9)|(^| )Killed(\r?$|  )|([Ee]xit|exited with) ?(exit )?code:? (-9|137)\b|SIGKILL'
    text: >-
      Something sent it SIGKILL, and the log does not say what. If dmesg or docker inspect (OOMKilled) shows the kernel's OOM
      killer, give it more host memory (RAM), or lower what it keeps there, such as swap space.

  # The GPU and the driver
  - line: 'unsupported toolchain|driver on your system is too old|driver version is insufficient|cuda>=|not supported in the installed CUDA driver'
    text: The driver is too old for this build. Upgrade the driver, or use a build for an older CUDA.
  - line: 'forward compatibility|driver combination'
    text: >-
      The image's cuda-compat libraries do not work with this GPU or driver. Upgrade the driver, or take
      /usr/local/cuda/compat out of the library path.
  - line: 'rocBLAS|Tensile|(HIP|ROCm) error: (invalid device function|no kernel)|hipErrorNoBinary|INVALID_ISA|find code object'
    text: >-
      This ROCm build has no kernels for the GPU (rocminfo shows its gfx number). Build for it (GPU_TARGETS, PYTORCH_ROCM_ARCH),
      or set HSA_OVERRIDE_GFX_VERSION to its nearest supported one. Hide an integrated GPU with HIP_VISIBLE_DEVICES.
  - line: 'no kernel image|invalid device function'
    engine: lmdeploy
    text: This build has no kernels for the GPU. Build lmdeploy for its architecture, or try --backend pytorch.
  - line: 'no kernel image|NO_BINARY_FOR_GPU|invalid device function|kernel image is invalid|no device code compatible|not compatible with the current PyTorch|Unsupported gpu architecture|ARCH_MISMATCH'
    text: >-
      This build has no kernels for the GPU's architecture. Use an image built for it (a new GPU needs a newer CUDA), or build
      from source with TORCH_CUDA_ARCH_LIST or CMAKE_CUDA_ARCHITECTURES set to its compute capability. A ROCm build of llama.cpp
      says CUDA too; rebuild that with GPU_TARGETS.
  - line: 'is not supported for the current GPU|Min capability'
    text: The GPU's compute capability is too low for this quantisation. Use a model in another one, such as GPTQ, or a newer GPU.
  - line: '(?i)bfloat16|bf16'
    cause: unsupported_gpu
    text: This GPU has no bfloat16. Use float16 (--dtype half, or --dtype float16).
  - line: '(?i)fp8'
    cause: unsupported_gpu
    text: >-
      This FP8 kernel needs compute capability 8.9 (Ada Lovelace, Hopper) or later. Use another quantisation, such as AWQ, or
      leave the KV cache's type at auto.
  - line: '(?i)flash.?att|\bFA ?\d'
    cause: unsupported_gpu
    text: >-
      This FlashAttention needs a newer GPU (Ampere for version 2, Hopper for 3). Choose another attention back end, such as
      triton or, in older versions, xformers; in TGI, set USE_FLASH_ATTENTION=false.
  - line: 'out of resource: shared memory'
    text: >-
      A Triton kernel needs more on-chip memory than this GPU has; /dev/shm plays no part. Try another attention back end,
      a smaller block size or num_stages, or another version.
  - line: 'engine plan file|Serialization assertion'
    text: A TensorRT engine runs only on the version and the kind of GPU that built it. Rebuild it here.
  - line: '16-bit storage|Vulkan 1\.\d required|Error(Feature|Extension)NotPresent|Shared memory size too small'
    text: This Vulkan device or its driver lacks a feature. Pick another device with GGML_VK_VISIBLE_DEVICES, or update the driver.
  - line: 'Compute pipeline creation failed for flash_attn'
    text: The Vulkan driver could not compile the flash attention shader. Turn that off (-fa off), or update the driver.
  - line: 'Compute pipeline creation failed|createComputePipeline'
    text: >-
      The Vulkan driver could not compile a shader. Update the driver; GGML_VK_DISABLE_COOPMAT=1 or GGML_VK_DISABLE_F16=1
      avoids some shaders.
  - line: 'cooperative tensor types'
    text: Metal's tensor shaders do not compile on this macOS. Set GGML_METAL_TENSOR_DISABLE=1, or use another version of the engine.
  - line: 'AGXMetal|SC compilation failure|failed to initialize (the )?Metal'
    text: The Metal shaders do not build on this Mac. Update macOS or use another version; with no GPU layers (-ngl 0) it runs on the CPU.
  - line: '(?i)capability|\bsm.?\d|Ampere|Hopper|Blackwell|in this architecture'
    cause: unsupported_gpu
    text: The GPU is older than this feature needs. Turn off the feature or quantisation that the evidence names, or use a newer GPU.

  # Settings
  - line: 'unrecognized arguments|No such option|unknown flag|unexpected argument|(invalid|unknown) (argument|parameter): '
    text: This version does not know that flag. Remove it, or give it only to the versions that do, with overrides.
  - line: 'was removed in'
    text: Use the replacement that the evidence names. Settings that differ by version belong in overrides.
  - line: 'arguments are required|Missing argument'
    text: Add the argument that the evidence names. One that differs by version belongs in overrides.
  - line: 'error: argument \S+: |[Ii]nvalid value|error while handling argument|ambiguous option'
    text: This version does not take that value for the flag. Use one that its --help lists; values that differ by version belong in overrides.
  - line: 'greater than the derived (max_model_len|context_length)'
    text: >-
      The context is longer than the model's own. Lower --max-model-len (in SGLang, --context-length) to the value that the
      evidence gives, or set up RoPE scaling.
  - line: 'is smaller than max_model_len'
    text: Raise --max-num-batched-tokens to the context's length, lower --max-model-len, or add --enable-chunked-prefill.
  - line: 'ArgumentValidation.*max_\w+_tokens|must be <=? .max_(batch_)?total_tokens'
    text: Keep --max-input-tokens below --max-total-tokens, and both within --max-batch-prefill-tokens and --max-batch-total-tokens.
  - line: 'divisible by (page|block)_size'
    text: Make the first setting that the evidence names a multiple of the second.
  - line: '(must be|is not|should be) divisible by|is not compatible with sharding|not aligned with the quantized weight'
    text: The model cannot be split over this many GPUs. Change gpus, or the tensor-parallel size (--tp; in vLLM, -tp).
  - line: 'number of available GPUs|number of required GPUs|GPUs are available, but|invalid device ordinal'
    text: It asks for more GPUs than it can see. Lower the tensor-parallel size (--tp; in vLLM, -tp), or raise gpus and check CUDA_VISIBLE_DEVICES.
  - line: 'mpiSize == tp'
    text: The engine was built for another number of ranks. Start it with mpirun -n set to its tp times pp, or rebuild it.
  - line: 'custom code which must be executed|requires you to execute|trust_remote_code=True'
    text: The model brings code of its own. If you trust it, add --trust-remote-code.
  - line: 'does not recognize this architecture'
    text: The installed transformers is older than this model. Use a newer version of the engine, or upgrade transformers.
  - line: '[Uu]nknown (model architecture|pre-tokenizer)|Unsupported model type|are not supported for now'
    text: This version does not know the model's architecture. Use a newer version (upgrade the engine), or exclude this pair.
  - line: 'REMOVED'
    text: This build has dropped that quantisation. Use a Q4_0 or IQ4_NL file.
  - line: 'has invalid ggml type'
    text: This build does not know the file's quantisation. Use a newer build, or quantise the model again.
  - line: 'missing tensor|wrong number of tensors|check_tensor_dims|loading model (hyperparameters|vocabulary)'
    text: The GGUF file and this build do not fit each other. Upgrade to a build as new as the file, or convert the model again with this one.
  - line: 'is not supported for quantization method'
    text: Set the data type that the evidence names. AWQ needs --dtype half.
  - line: 'does not match the quantization method|Cannot find the config file for|[Uu]nknown quantization method'
    text: The model is not quantised in a way that this setting or version takes. Leave out --quantization, or use a model in that format.
  - line: 'V cache quantization requires|quantized V cache'
    text: A quantised V cache needs flash attention. Add -fa on (in older builds, -fa), or leave the cache at f16 (-ctv, OLLAMA_KV_CACHE_TYPE).
  - line: 'has not been built with \w+ support'
    text: TurboMind lacks that data type. Add --dtype float16, or use --backend pytorch.
  - line: "for int\\(\\) with base 10: 'tcp://|VLLM_PORT .* appears to be a URI"
    text: Kubernetes has set a variable such as VLLM_PORT for a Service of that name. Rename the Service, or turn off enableServiceLinks.
  - line: 'Gloo connectFullMesh'
    text: The ranks cannot reach each other. Set GLOO_SOCKET_IFNAME and NCCL_SOCKET_IFNAME to the interface that links the nodes.
  - line: 'res=<Response \[50[23]\]>'
    text: A proxy answered the engine's request to itself. Add its host to no_proxy, or unset http_proxy.
  - line: 'Cannot re-initialize CUDA in forked'
    text: Start the workers with spawn. In vLLM, set VLLM_WORKER_MULTIPROC_METHOD=spawn.
  - line: 'requires Flash Attention enabled'
    text: TGI could not load its Flash Attention models. Its earlier warning says why; check that the container has the GPU (--gpus all) and a driver new enough.

  # The model
  - line: 'deserializing header|corrupted or incomplete|invalid magic|PytorchStreamReader|Consistency check|digest mismatch|failed to read (magic|tensor)|really a GGML file'
    text: >-
      The weights are damaged, a Git LFS pointer, or in a format that this version cannot read. Delete them and download them again.
  - line: 'gated repo|GatedRepo|40[13] Client Error|model is private'
    text: The model is gated or private, or the token is wrong. Accept its licence on the hub, and set HF_TOKEN.
  - line: 'Too Many Requests'
    text: The hub's rate limit is reached. Set HF_TOKEN, or download the model once and set HF_HUB_OFFLINE=1.
  - line: 'offline mode is enabled|outgoing traffic has been disabled|cached snapshot|in the (local|disk) cache|LocalEntryNotFound'
    text: The model is not in the cache, and the hub was not reached. Download it first, or unset HF_HUB_OFFLINE and check the network.
  - line: '(Timeout|Connect|SSL|Proxy|NameResolution|[Mm]ax retries|couldn.t connect)'
    cause: model_unavailable
    text: The engine could not reach the hub. Check the network, the proxy and HF_ENDPOINT, or download the model first and give its path.
  - line: 'Repo id must|HFValidationError|Incorrect path_or_model_id|failed to open GGUF|No such file or directory'
    cause: model_unavailable
    text: The engine finds nothing at that path. Check it, and in a container that its folder is mounted as a volume.
  - line: 'does not appear to have a file named|no file named|Cannot find any model weights|weights found'
    text: The folder or repository lacks that file. Name the one that holds config.json and the weights, in a format that this engine reads.
  - line: 'Revision ?Not ?Found|not a valid git identifier'
    text: The repository has no such revision. Correct it, or leave it out.
  - line: 'pull model manifest: .*(dial tcp|timeout|x509|EOF)|Error: max retries exceeded'
    text: Ollama cannot reach its registry. Check the network, and behind a proxy set HTTPS_PROXY for the server.
  - line: 'try pulling it first|pull model manifest'
    text: Check the model's name and tag, and run ollama pull. If the evidence says 412, the model needs a newer Ollama.

  # Hangs
  - line: 'from detokenizer|Health check timed out'
    text: >-
      The scheduler did not answer the health check in time, as happens in a long prefill. Raise SGLANG_HEALTH_CHECK_TIMEOUT and
      the probe's own timeout, or lower --chunked-prefill-size.
  - line: 'to start: context canceled|closed before server finished loading'
    text: The client gave up while the model was loading. Raise the client's timeout.
  - line: 'timed out waiting for llama'
    text: Loading the model took too long. Raise OLLAMA_LOAD_TIMEOUT, or keep the models on a faster disk.
  - line: '[Ww]atchdog timeout \('
    text: One forward pass took longer than --watchdog-timeout. Raise that if kernels were being compiled; otherwise look for a rank that died.
  - line: 'Engine iteration timed out'
    text: >-
      One step took longer than VLLM_ENGINE_ITERATION_TIMEOUT_S. Raise that if the engine is only slow; on several GPUs, try
      --disable-custom-all-reduce.
  - line: 'RPC call to \w+ timed out'
    text: A worker did not answer. Look for one that died or a deadlock between ranks; if it is only slow, raise VLLM_EXECUTE_MODEL_TIMEOUT_SECONDS, in versions that have it.
  - line: 'Timed out waiting for engine'
    text: The engine core took too long to start. Raise VLLM_ENGINE_READY_TIMEOUT_S, in versions that have it.
  - line: 'No heartbeat received'
    text: The engine process stopped answering. If it is only slow, raise VLLM_RPC_TIMEOUT.
  - line: 'waiting for clients'
    text: Not every rank joined. Check that all nodes started and can reach each other (NCCL_SOCKET_IFNAME, GLOO_SOCKET_IFNAME).
  - line: 'DeepEP (error: )?timeout'
    text: A rank kept the others waiting. If DeepGEMM was still compiling, compile its kernels beforehand (sglang.compile_deep_gemm).
  - line: 'collective operation timeout|watchdog got stuck|for (recv|send) operation|Hang detected on rank|TimeoutError'
    cause: hang
    text: >-
      A rank stopped answering. Look for a worker that died or a deadlock between ranks; NCCL_DEBUG=INFO shows more. If it hangs
      from the first exchange on, try NCCL_P2P_DISABLE=1, and turn off ACS or the IOMMU.

  # Crashes
  - line: 'IpcGetMemHandle|peer access is not supported|custom_all_reduce'
    cause: crash
    text: >-
      The GPUs cannot share memory directly. Try NCCL_P2P_DISABLE=1 and --disable-custom-all-reduce; on ROCm, check
      HSA_ENABLE_IPC_MODE_LEGACY.
  - line: 'NCCL error.*unhandled (system|cuda) error|ncclSystemError|ncclUnhandledCudaError'
    text: This line does not say why NCCL failed; NCCL_DEBUG=INFO does. Check the container's shared memory (--shm-size or --ipc=host) first.
  - line: 'context is lost|DEVICE_LOST|DeviceLost|ring \S+ timeout'
    text: >-
      The driver reset the GPU, which it does when one batch runs too long. Lower the batch (-ub; in Ollama, num_batch), or raise
      amdgpu.lockup_timeout. dmesg shows the reset.
  - line: 'kIOGPUCommandBufferCallbackError(Hang|Timeout|ImpactingInteractivity)'
    text: macOS stopped GPU work that ran too long. Lower the batch (-ub; in Ollama, num_batch) or the context.
  - line: 'Memory access fault by GPU|HW Exception by GPU|HSA_STATUS_ERROR_(MEMORY_APERTURE|EXCEPTION|ILLEGAL)'
    text: >-
      A ROCm kernel faulted. Check that HSA_OVERRIDE_GFX_VERSION, if it is set, fits the GPU; AMD_SERIALIZE_KERNEL=3 shows which
      kernel it was. If an earlier version works, hotfire bisect finds the first that does not.
  - line: 'illegal (memory access|address)|an illegal instruction was|misaligned address|device-side assert|unspecified launch failure|_STATUS_EXECUTION_FAILED|CUDA_ERROR_(ILLEGAL|LAUNCH|MISALIGNED)'
    text: >-
      A kernel faulted, and that process cannot use the GPU again. CUDA_LAUNCH_BLOCKING=1 with CUDA graphs off shows which one.
      If an earlier version works, hotfire bisect finds the first that does not.
  - line: 'Illegal instruction|SIGILL|signal: illegal instruction|with signal 4\b|trap invalid opcode'
    text: The build uses instructions that this CPU lacks, such as AVX2 or AVX-512. Use a build for this CPU, or compile it here.
  - line: 'memory leak detected!'
    text: >-
      This is SGLang's check of its own accounting, and no lack of memory. If an earlier version works, hotfire bisect finds the
      first that does not; otherwise try a newer one.

  # Notices
  - line: 'run out of tokens|Truncate max_new_tokens|exceeds .session_len|exceed session max length'
    text: The prompt plus max_tokens is over the context. Raise --session-len, or shorten the workload's prompt_tokens or max_tokens.
  - line: 'No enough blocks for|due to limited KV'
    text: >-
      The KV cache is too small for --session-len, so the context was cut and longer requests will fail. Raise
      --cache-max-entry-count or --tp, or quantise the cache with --quant-policy 8.
  - line: 'exceeds the available context size|failed to find free space in the KV cache|Context size has been exceeded'
    text: The requests do not fit the context, which all slots may share. Raise --ctx-size (-c), or lower --parallel (-np).
  - line: 'truncating input prompt'
    text: Ollama cut a prompt to its context. Raise OLLAMA_CONTEXT_LENGTH or num_ctx.
  - line: 'maximum pending requests exceeded'
    text: Raise OLLAMA_MAX_QUEUE, or send fewer requests at once.

runner:
  busy_gpu: Stop the other programs on the GPU (nvidia-smi lists them), or lower the engine's memory fraction.
  busy_gpu_or_fraction: Lower the engine's memory fraction, or stop the other programs on the GPU (nvidia-smi lists them).
  host_limit: Give it more host memory, or turn off what it keeps there, such as a prompt cache or swap space.
  network: Check the runner's network and its proxy settings.
  no_gpu: Check the driver with nvidia-smi, and for containers the NVIDIA Container Toolkit and --gpus.
  broken_gpu: The GPU has a hardware fault. Reset it or reboot, and if that comes back, have it replaced; dmesg has the Xid.
  disk: Free some disk space; hotfire clean --prune removes the images and environments that hotfire made.
  port: Stop the program that holds the port, which may be the same server already running, or use another port. In a matrix, {port} is a free one.
  install: The engine's installation lacks something. Repair the image or the packages, or check the command.
  permission: >-
    The engine's user has no permission for that path. Give it access with chown or chmod, or point HOME, HF_HOME and
    XDG_CACHE_HOME at a writable folder.
  read_only: That path is on a read-only file system. Mount a writable volume there, or point HOME and XDG_CACHE_HOME at one.
  open_files: 'Raise the limit on open files: ulimit -n 65536, or for a container docker.ulimits: {nofile: 65536}.'
  threads: >-
    It could not start a thread. Raise the limit on processes (ulimit -u, nproc, Docker's --pids-limit), or lower OMP_NUM_THREADS.
    Docker before 20.10.10 also blocks threads in newer images.
  compiler: It compiles kernels as it starts, and needs a C compiler. Install gcc (build-essential) where it runs, or set CC.
  terminated: >-
    Something told it to stop (SIGTERM). If that was not you, look for a health or startup probe, a job's time limit or a
    service manager, and give it more time.

# By cause, or `cause.step`, for an engine whose profile has nothing more exact. A cause that is not here gets `otherwise`.
causes:
  gpu_oom: >-
    Lower the share of the GPU that the engine reserves, so that more is left for work under load;
    or lower its batch size or context length.
  gpu_oom.weights: The weights alone do not fit. Use more GPUs, a larger GPU or a quantised model.
  host_oom: Give it more host memory, or turn off what it keeps there, such as a prompt cache or swap space.
  does_not_fit: >-
    Raise the share of the GPU that the engine may reserve, shorten the context, or use more GPUs
    or a quantised model.
  shared_memory: Give the container more shared memory (docker.shm_size, or --shm-size), or set docker.ipc to host.
  model_unavailable: >-
    Check the model's name or path. For a gated or private model, accept its licence and set HF_TOKEN.
  hang: >-
    Look for a worker that died or a deadlock between ranks. If the engine is only slow, raise timeouts.startup
    or timeouts.stall.

otherwise: >-
  hotfire has no advice for this message. Read the log around the evidence. If an earlier version works, hotfire bisect finds
  the first that does not.
