# RE2 patterns, case-sensitive, each within one line. Where a line matches several kinds, the first here wins.

# Lines that show a cause. `runner` marks a runner error: in a trial it gives `unknown`.
# A `fatal` one counts even if the engine goes on answering. A `lasting` one may break some requests and not others.
# An `only_first` one is a consequence if any other failure came before it.
signs:
  - cause: shared_memory
    patterns:
      - 'Error while (creating|attaching to) shared memory segment'
      - 'failed to (extend|create|allocate|resize|open) (/dev/shm|shared memory)'
      - 'Insufficient space in /dev/shm|Increase /dev/shm \(e\.g\.'
      - 'unable to (write to file|resize file|allocate shared memory\(shm\) for file) </torch_'
      - 'insufficient shared memory \(shm\)'
      - 'No space left on device: ./(dev/shm|psm_|vllm|torch_)|/dev/shm\S*: No space left'
      - 'posix_fallocate failed|shm_open failed'
      - '[Uu]nable to (initialize|increase the|create) shared memory|shared memory.{0,300}No space left'
      - 'Bus error|signaled to shutdown with signal 7\b|object store size .* exceeds /dev/shm size'

  - cause: does_not_fit
    runner: busy_gpu
    patterns:
      - 'on startup is less than (desired GPU memory|the engine.s budget)'
      - 'Error in memory profiling'
      - 'The memory capacity is unbalanced'
      - 'CUDA-capable device(\(s\) is/are|s are) busy or unavailable'

  - cause: does_not_fit
    even_as_warning: true
    patterns:
      - 'No available memory for the cache blocks'
      - 'larger than the available KV cache memory'
      - 'larger than the maximum number of tokens that can be stored in KV cache'
      - 'Cannot auto-fit max_model_len'
      - 'exceeds available Mamba cache blocks'
      - 'is less than requested memory for kv'
      - 'Too large swap space'
      - 'Not enough host memory available'
      - 'Not enough (GPU )?memory\. Please try to increase'
      - 'Not enough GPU memory for hybrid'
      - 'Loaded weights leave no GPU memory'
      - 'No enough gpu memory for (kv cache|runtime|state cache)|No enough cache entries|Not enough space for mamba cache'
      - 'Not enough memory to handle .max_total_tokens'
      - 'model requires more system memory|model request too large for system'
      - 'memory layout cannot be allocated'
      - 'must be large enough to process at least (one|1) sequence to completion'
      - 'Impossible to fit (in )?any sequence in (the )?kvCache'

  - cause: host_oom
    patterns:
      - 'DefaultCPUAllocator: (can.t allocate|not enough) memory'
      - 'unable to mmap \d+ bytes .*Cannot allocate memory'
      - '(mmap failed|OSError: \[Errno 12\]|memory allocation failed):? Cannot allocate memory'
      - 'Cannot allocate memory \(os error 12\)|memory allocation of \d+ bytes failed'
      - 'ArrayMemoryError|(^|[^A-Za-z])MemoryError(:|\r?$)'
      - '(instance of .|what\(\): +|error loading model: |RuntimeError: )std::bad_alloc'
      - 'fatal error: (runtime: )?out of memory'
      - '[Oo]ut of memory: Kill(ed)? process|invoked oom-killer|oom-kill:constraint'
      - 'has been killed by the OOM killer|with result .oom-kill|oomd.* due to memory pressure'
      - 'OOMKilled"?[:=] ?true|([Rr]eason"?: *"?|\d/\d +|[Ss]tatus: *)OOMKilled|low on resource: memory'
      - 'Detected \d+ oom.kill event'
      - 'killed due to the node running low on memory'
      - 'exceeds the memory usage threshold of'
      - 'RayOutOfMemoryError|fatal error: Killed signal terminated program|FAILED: \[code=137\]|ninja: build stopped.*exit code 137'
      - 'Failed to (malloc|CUDA host alloc) \d+ bytes'
      - 'insufficient memory \(attempted to allocate'
      - 'cpu_buffer_type_alloc_buffer: failed to allocate buffer'
      - '(failed|unable) to allocate CPU\w* buffer'
      - 'ErrorOutOfHostMemory|OUT_OF_HOST_MEMORY|CUDNN_STATUS_\w*HOST_ALLOCATION_FAILED'

  - cause: gpu_oom
    patterns:
      - '(CUDA|HIP|XPU|NPU|MUSA|MPS backend) out of memory(\.|:|"|\r?$| occurred)'
      - 'torch\.(cuda\.)?OutOfMemoryError|cupy\.cuda\.memory\.OutOfMemoryError'
      - 'Allocation on device \d* ?would exceed allowed memory'
      - '(CUDA|Cuda|HIP|ROCm|MUSA)( runtime| driver)? [Ee]rror[^:]{0,20}: out of memory'
      - 'CUDA (runtime )?error .{1,400}: out of memory'
      - 'Triton Error \[(CUDA|HIP)\]:.{0,30} out of memory'
      - 'CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|hipErrorOutOfMemory|OUT_OF_DEVICE_MEMORY'
      - 'CU(BLAS|DNN|SOLVER|SPARSE)_STATUS_ALLOC_FAILED|HIPBLAS_STATUS_ALLOC_FAILED|CUFFT_ALLOC_FAILED'
      - 'CUBLAS\w* error.{0,20}the resource allocation failed|CUDA error: the resource allocation failed'
      - 'CUresult error +result=2\b|CUresult error: 2 '
      - '(Cuda|HIP) (failure|error) .{0,120}.out of memory.|Failed to CUDA (calloc|malloc)'
      - 'Error Code \d: OutOfMemory|Cuda Runtime \(out of memory\)'
      - 'Requested amount of GPU memory \(\d+ bytes\) could not be allocated'
      - 'Executor creation failed due to insufficient GPU memory'
      - '([Pp]refill o|[Dd]ecode o|O)ut of memory\. Try to lower|alloc_req_slots runs out of memory'
      - 'Failed to load model - not enough GPU memory'
      - 'Not enough memory to handle \d+ (prefill|total) tokens'
      - '(cuda|hip)Malloc\w* failed: out of memory'
      - '(failed|unable) to allocate (CUDA|ROCm|Vulkan|SYCL|Metal|MTL|MUSA)\d* buffer'
      - 'ggml_vulkan: (Device m|M)emory allocation of size \d+ failed|ErrorOutOfDeviceMemory'
      - 'error: failed to allocate buffer, size =|kIOGPUCommandBufferCallbackErrorOutOfMemory'
      - 'RESOURCE_EXHAUSTED: Out of memory|HSA_STATUS_ERROR_OUT_OF_RESOURCES.*Free mem ?: 0 MB'
      - 'runtime OOM detected|\[METAL\] Command buffer execution failed: Insufficient Memory|\[metal::malloc\] '
      - 'Requested buffer size exceeds device (memory allocation|buffer size) limit|Not enough memory for command submission'
      - 'Failed to allocate memory for \w+ with size \d+ .*AlignedAllocator'

  - cause: unsupported_gpu
    runner: no_gpu
    patterns:
      - 'Found no NVIDIA driver|No (CUDA|HIP) GPUs are available|No GPU devices found on the node'
      - '(Error|error): no CUDA-capable device is detected|CUDA_ERROR_NO_DEVICE|Failed to infer device type'
      - 'Driver/library version mismatch|could not select device driver'
      - 'Error 802: system not yet initialized|Failed to initialize NVML: Unknown Error|NVMLError_(Unknown|GpuIsLost|DriverNotLoaded)'
      - 'no ROCm-capable device is detected|Unable to open /dev/kfd|Radeon card detected, but permissions|hipErrorNoDevice|Tensile host: No devices found|AMDSMI_STATUS_(FILE_ERROR|NO_PERM)'
      - 'ErrorIncompatibleDriver|ERROR_INCOMPATIBLE_DRIVER|CUDA (driver initialization failed|unknown error - this may)'
      - '(Import|OS|Runtime)Error: .{0,80}lib(cuda|nvidia-ml)\.so\.1: cannot open shared object'

  - cause: unsupported_gpu
    runner: broken_gpu
    fatal: true
    patterns:
      - 'uncorrectable (ECC|NVLink) error|GPU has fallen off the bus'

  - cause: unsupported_gpu
    patterns:
      - 'no kernel image is available|NO_BINARY_FOR_GPU|hipErrorNoBinaryForGpu'
      - '(CUDA|HIP|ROCm) error: invalid device function|device kernel image is invalid'
      - 'only supports (Ampere|Hopper|sm\d+)|only supported on GPUs with compute capability'
      - 'is not supported for the current GPU|GPU with CUDA capability \d+ \d+ is not supported'
      - '(requires|only supported on|only works on).{0,40}([Cc]ompute|CUDA) capability'
      - 'requires GPUs with sm\d+|requires \.target sm_\d+|Unsupported gpu architecture'
      - 'not supported in this architecture|Unsupported (SM|CUDA arch|compute capability)'
      - 'has no device code compatible with'
      - 'Min capability: \d+\. .{0,6}Current capability|only supports sm ?\d+ and'
      - 'Assertion failed: Unsupported (GPU )?arch|(cannot be enabled except|only supported) on (Ada|Ampere|Hopper|Blackwell|SM ?\d)'
      - 'PTX was compiled with an unsupported toolchain'
      - 'NVIDIA driver on your system is too old|CUDA driver version is insufficient|not supported in the installed CUDA driver'
      - 'unsatisfied condition: cuda>=|unsupported display driver / cuda driver combination'
      - 'forward compatibility was attempted on non supported HW'
      - 'out of resource: shared memory'
      - 'CUBLAS_STATUS_ARCH_MISMATCH|CUDNN_STATUS_\w*ARCH_MISMATCH'
      - 'engine plan file is generated on an incompatible device|rocBLAS error: Cannot read .*for GPU arch'
      - 'HSA_STATUS_ERROR_INVALID_ISA|Unable to find code object for all current devices|Could not load .*TensileLibrary'
      - 'does not support 16-bit storage|Vulkan 1\.\d required|ErrorFeatureNotPresent|ErrorExtensionNotPresent'
      - 'Shared memory size too small for matrix multiplication|Input types must match cooperative tensor types'
      - 'is not defined for option .gpu-name'
      - 'AGXMetal\w* Code=3|SC compilation failure|(HIP|ROCm) error: no kernel image'

  - cause: crash
    runner: disk
    patterns:
      - 'No space left on device|no space left on device|Disk quota exceeded'

  - cause: crash
    runner: port
    patterns:
      - '[Aa]ddress already in use|EADDRINUSE|couldn.t bind HTTP server socket'
      - 'bind: (An attempt was made to access a socket|Only one usage of each socket|cannot assign requested address)'

  - cause: crash
    runner: read_only
    patterns:
      - '[Rr]ead-only file system|ReadOnlyFilesystem'

  - cause: crash
    runner: permission
    patterns:
      - 'PermissionError(\x1b\[0m)?: |\[Errno 13\]|\(os error 13\)|kind: PermissionDenied|EACCES|: [Pp]ermission denied'
      - 'getpwuid\(\): uid not found|No username set in the environment|\$HOME is not defined'

  - cause: crash
    runner: open_files
    lasting: true
    patterns:
      - '[Tt]oo many open files|EMFILE|received 0 items of ancdata'

  - cause: crash
    runner: threads
    lasting: true
    patterns:
      - 'can.t start new thread|pthread_create\S* (failed|has failed)|Thread creation failed|failed to create new OS thread'
      - 'failed to spawn thread|can.t spawn worker thread|ThreadPoolBuildError|thread constructor failed'
      - '(fork: (retry: )?|what\(\): +|RuntimeError: |pthread_create: )Resource temporarily unavailable'

  - cause: crash
    runner: compiler
    patterns:
      - 'Failed to find C compiler|No working C\+\+ compiler found|InvalidCxxCompiler|Python\.h: No such file'
      - 'No such file or directory: .(\S*/)?(gcc|cc|g\+\+|c\+\+|nvcc|hipcc|ninja).\r?$|\b(gcc|cc|g\+\+|c\+\+|nvcc|hipcc|ninja): (command )?not found'
      - 'Could not find nvcc|Ninja is required to load|CUDA_HOME environment variable is not set|cannot find -lcuda|libcuda\.so cannot found'
      - 'cannot execute .cc1(plus)?.|fatal error: (stdlib|stdio|cuda|cuda_runtime|curand\w*)\.h: No such file'

  - cause: crash
    runner: terminated
    only_first: true
    patterns:
      - 'KeyboardInterrupt: (MQLLMEngine )?terminated|SIGTERM received|[Rr]eceived (signal )?(SIGTERM|15\b)|[Ss]ignal:? (15 )?\(?SIGTERM\)? received'
      - 'signal received, starting graceful shutdown|(Got|Caught) (signal )?SIGTERM'

  - cause: model_unavailable
    patterns:
      - '(Repository|Revision|Entry) Not Found for url|Cannot access gated repo|access a gated repo'
      - '(LocalEntryNotFound|HFValidation)Error: '
      - 'offline mode is enabled|outgoing traffic has been disabled'
      - 'Cannot find an appropriate cached snapshot|cannot find the requested files in the (local|disk) cache'
      - 'Consistency check failed: file should be|429 (Client Error: )?Too Many Requests.{0,40}(huggingface|reached your)'
      - 'We couldn.t connect to .http|is not a local folder and is not a valid model identifier'
      - 'is not a valid git identifier|does not appear to have a file named|Error no file named'
      - 'Incorrect path_or_model_id|Can.t load (the configuration|tokenizer) (of|for) '
      - 'Invalid repository ID or local directory|Cannot find any model weights|No \.\w+ weights found'
      - 'Error while deserializing header|model is corrupted or incomplete|invalid magic characters'
      - 'PytorchStreamReader failed reading|is this really a GGML file'
      - '40[13] Client Error: \w+ for url: https://huggingface|host=.huggingface\.co.{0,400}NameResolutionError'
      - 'invalid magic number|failed to read (magic|tensor data)|digest mismatch, file must be'
      - 'Repo id must (be in the form|use alphanumeric)|(^|[\]:] )Error: max retries exceeded'
      - 'failed to open GGUF file|failed to download model|error from HF API|model is private or does not exist'
      - '(illegal|invalid) split file|failed to load GGUF split|CAS service error|downloading or loading vocab file|HTTPS is not supported'
      - 'not found, try pulling it first|pull model manifest: '
      - 'No such file or directory: .*(config\.json|\.safetensors|\.gguf)'

  - cause: crash
    runner: install
    patterns:
      - '(ModuleNotFound|Import)Error(\x1b\[0m)?: '
      - 'error while loading shared libraries|symbol lookup error|version .(GLIBC\w*|CXXABI)_[\d.]+. not found'
      - 'OSError: \S+: (cannot open shared object file|undefined symbol)'
      - 'python[\d.]*: (No module named|can.t open file|Error while finding module)'
      - '\[FATAL tini .* exec .* failed|exec format error|: command not found|exec: .*: not found'
      - 'has no attribute all_special_tokens_extended|is already used by a Transformers config|does not match flashinfer version'
      - 'less than the minimum required version|CuDNN Compatibility Issue|no backends are loaded|MKL_THREADING_LAYER=INTEL is incompatible'
      - 'MKL FATAL ERROR: Cannot load|ggml-metal\.metal.{1,6} couldn.{1,3}t be opened'

  - cause: bad_config
    patterns:
      - '(error|Error)(\x1b\[0m)?: (\x1b\[\d+m)?(unrecognized arguments|argument \S+: |the following arguments are required|ambiguous option)'
      - '(unexpected argument|invalid value) .{1,200}(found| for )|Error: (No such option|Invalid value for|unknown flag|Missing argument)'
      - '(^|[\]:] ?)error: (invalid|unknown) (argument|parameter)|error while handling argument'
      - 'ArgumentValidation\(|was removed in SGLang'
      - 'is greater than the derived (max_model_len|context_length)|is smaller than max_model_len'
      - '(must be|is not|should be) divisible by|is not compatible with sharding|not aligned with the quantized weight'
      - 'larger than the number of available GPUs|number of required GPUs exceeds|GPUs are available, but \d+ are required'
      - 'CUDA error: invalid device ordinal'
      - 'does not recognize this architecture|contains custom code which must be executed|requires you to execute the \w+ file'
      - '[Uu]nknown (model architecture|quantization method|pre-tokenizer type)|Unsupported model type|are not supported for now'
      - 'is not supported for quantization method|does not match the quantization method|Cannot find the config file for'
      - 'must be <=? .max_(batch_)?total_tokens|V cache quantization requires flash_attn'
      - 'quantized V cache (was requested, but this )?requires|has not been built with \w+ support|Currently, only \d+ is supported'
      - 'unknown projector type|mismatch between text model|draft model vocab must match|non-causal attention requires n_ubatch|invalid (tool call|reasoning) parser'
      - 'has invalid ggml type|of type \d+ \(.{0,20}REMOVED'
      - 'Assertion failed: mpiSize == tp|engine plan file is not compatible with this version|Serialization assertion .*[Vv]ersion'
      - 'error loading model: (missing tensor|done_getting_tensors: wrong number|check_tensor_dims|error loading model (hyperparameters|vocabulary))'

  - cause: hang
    patterns:
      - 'Watchdog caught collective operation timeout|watchdog got stuck for \d+ seconds'
      - 'Timed out waiting \d+ms for (recv|send) operation|Timed out after \d+ seconds waiting for clients'
      - 'RPC call to \w+ timed out|Timed out waiting for engine'
      - 'Engine iteration timed out|No heartbeat received from MQLLMEngine'
      - 'Watchdog timeout \(|watchdog timeout \(.*soft=False|Hang detected on rank'
      - 'timed out waiting for llama.(server|runner) to start|DeepEP (error: )?timeout|RayChannelTimeoutError'

  # After one of these the device's context is beyond repair, whatever the server still sends.
  - cause: crash
    fatal: true
    even_as_warning: true
    patterns:
      - 'an illegal (memory access|instruction) was encountered|unspecified launch failure|Memory access fault by GPU'
      - '(CUDA|Cuda|HIP|ROCm)( runtime)? (error|failure)\W.{0,60}(illegal (memory access|instruction|address)|misaligned address|launch timed out)'
      - 'device-side assert triggered|\[(CUDA|HIP)\]: misaligned address|error: (hardware stack error|invalid program counter|operation not supported on global)'
      - 'block: \[\d+,\d+,\d+\], thread: \[\d+,\d+,\d+\] Assertion|Assertion .srcIndex < srcSelectDimSize. failed'
      - 'CUDA_ERROR_(ILLEGAL_(ADDRESS|INSTRUCTION)|LAUNCH_FAILED|MISALIGNED_ADDRESS)|(cuda|hip)Error(IllegalAddress|LaunchFailure|Assert)'
      - 'cancelled because the context is lost|ERROR_DEVICE_LOST|ErrorDeviceLost|DeviceLostError|HW Exception by GPU|HSA_STATUS_ERROR_(MEMORY_APERTURE_VIOLATION|EXCEPTION|ILLEGAL_INSTRUCTION)'
      - 'amdgpu\S* .*ring \S+ timeout|kIOGPUCommandBufferCallbackError(Hang|PageFault|Timeout|ImpactingInteractivity|InnocentVictim)'

  - cause: crash
    patterns:
      - '(CUDA|HIP|ROCm)( runtime)? error: [a-zA-Z]|Triton Error \[CUDA\]|CUDA runtime error in '
      - 'Assertion .* failed\.|(CU|HIP)(BLAS|DNN)_STATUS_(EXECUTION_FAILED|INTERNAL_ERROR|NOT_INITIALIZED)'
      - 'NCCL WARN (hip|cuda)IpcGetMemHandle failed|NCCL WARN (Cuda|HIP) failure|Compute pipeline creation failed|Cuda error \S*custom_all_reduce'
      - 'Segmentation fault|SIGSEGV(:| received)|Caught signal 11|Segfault encountered|Illegal instruction|SIGILL:'
      - 'double free or corruption|free\(\): invalid|corrupted (size|double-linked)|stack smashing detected'
      - 'GGML_ASSERT|GGML_ABORT|(^|: )panic: |panicked at|signal arrived during cgo execution'
      - 'Assertion fail(ed)?: |memory leak detected!'
      - 'traps: \S+ (general protection|trap )|\]: segfault at [0-9a-f]+ ip '

# Too weak alone. One names the cause only when the engine then dies and no sign says why.
hints:
  - cause: shared_memory
    patterns: [SIGBUS]
  - cause: host_oom
    patterns: ['[1-9]\d* Workers \(tasks / actors\) killed due to memory pressure']
  - cause: bad_config
    patterns: ['  (Value error|Assertion failed), ']
  - cause: gpu_oom
    patterns:
      - 'command buffer \d+ failed with status 5|greater than the recommended max working set size'
      - 'failed with OOM on device|CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED'
      - 'NVML_SUCCESS == .{0,40}INTERNAL ASSERT FAILED|HSA_STATUS_ERROR_OUT_OF_RESOURCES'
      - 'failed to allocate (compute (\w+ )?buffers|buffer for )'
  - cause: unsupported_gpu
    patterns:
      - 'is not compatible with the current PyTorch installation'
  - cause: model_unavailable
    patterns:
      - '(RepositoryNotFound|RevisionNotFound|GatedRepo|HfHubHTTP)Error: '
      - 'Download encountered an error|Max retries exceeded with url: /(api/models|\S+/resolve)/'
  - cause: hang
    patterns:
      - 'Health check (failed\. Server couldn.t get a response|timed out after)'

# Any exception. It counts unless the engine goes on to serve.
exceptions:
  - '([A-Za-z](Error|Exception)|(Read|Connect)Timeout)(\x1b\[0m)?: |(^|[\]:] )(Exception: |(asyncio\.\S*)?(Assertion|Timeout|NotImplemented)Error\r?$)|what\(\): '
  - 'died unexpectedly \(exit code|pid \d+ died, exit code'
# At start-up, these exceptions are how a Python engine refuses its settings.
refusals:
  - '(Value|Validation|NotImplemented|Argument)Error: |AssertionError: .*(support|must|should|require)'

# A finding whose line matches gets this cause or runner error; with `after`, only if that stands shortly before it.
refinements:
  - line: 'No space left on device'
    after: 'SemLock\(|multiprocessing/shared_memory\.py'
    cause: shared_memory
  - line: 'BlockingIOError'
    after: '_fork_exec|os\.fork'
    runner: threads
  - line: 'createComputePipeline'
    cause: unsupported_gpu
  - line: 'Gloo connectFullMesh'
    runner: network
  - line: 'TimeoutError'
    after: 'in (acquire_read|acquire_write|run_engine_loop)\b'
    cause: hang
  - line: '(Timeout|Connection|Connect|SSL|Proxy)\w*: .*(huggingface\.co|hf\.co|modelscope)'
    at_startup: true
    cause: model_unavailable
  - line: 'Temporary failure in name resolution|Name or service not known|Network is unreachable|CERTIFICATE_VERIFY_FAILED'
    at_startup: true
    runner: network
  - line: 'running low on memory|exceeds the memory usage threshold|killed due to memory pressure|RayOutOfMemoryError'
    runner: host_limit
  - line: 'on startup is less than'
    runner: busy_gpu_or_fraction

# Something died. These say nothing of why.
deaths:
  - 'EngineCore (failed to start|encountered|hit an exception)|Engine core initialization failed|EngineDeadError'
  - 'WorkerProc (failed to start|hit an exception|initialization failed)|died unexpectedly|pid \d+\)? died|scheduler died'
  - 'Engine (loop has died|loop failed|process failed to start|background task failed|main loop failed)|is already dead'
  - '(Scheduler|Manager|Client|Controller) hit an exception|Received sigquit|SIGQUIT received|scheduler is dead'
  - 'Initialization failed|Child process unexpectedly failed|Capture cuda graph failed'
  - 'Shard \d+ (failed to start|crashed)|signaled to shutdown with signal|Webserver Crashed|Error when initializing model|Error: (Shard|Webserver|Download)\w+'
  - 'error loading model|failed to load model|exiting due to \w+ (loading )?error'
  - '(runner|server) process (has terminated|no longer running)|runner has unexpectedly stopped|error loading llama server'
  - 'llama.(runner|server) terminated. error=.(exit status|signal)'
  - 'Executor worker returned error|Failed to initialize executor|MPI_ABORT was invoked'
  - 'worker died or was killed|Worker unexpectedly exits|actor died unexpectedly|unhandled (cuda|system) error'
  - 'terminate called|\*\*\* Process received signal|Fatal Python error|SIGABRT|SIGBUS|[1-9]\d* Workers .* killed due to|core dumped|(^| )(Killed|Aborted)(\r?$|  )|signal: killed'
  - 'failed to initialize (the )?Metal (library|backend)|Exit code: -?[1-9]|exited with (exit )?code:? -?[1-9]|Main process exited, code=(killed|dumped|exited, status=[1-9])'

# A line that holds one of these shows no cause, whatever else it holds.
harmless:
  - 'maximum context length is|exceeds the (available context|model.s maximum context|maximum allowed length)'
  - 'is longer than the (model.s context length|maximum model length)|ClientDisconnect|CancelledError|BrokenPipeError|ConnectionResetError'
  - 'pinned memory|prompt cache state|of cached buffers and retrying|falling back to default tactic'
  - 'Retrying in \d|, retrying \d+ of \d+|Trying to resume download|thrown while requesting'
  - 'Ignore import error|Failed to import from|Could not import|Fallback to pytorch engine'
  - 'failed to mlock|Failed to (set|increase|raise) .{0,30}(limit|priority|affinity)|may cause .{0,40}[Tt]oo many open files|fd limit errors'
  - 'Could not cache non-existence|Ignored error while writing|usage_lib|/proc/\S+: [Pp]ermission denied|py-spy.*Permission'
  - 'Error retrieving safetensors'
  - 'TU: error: |regarding SIGTERM received|permission problems block access'
  - 'Cannot use FA version \d|py-spy: (command )?not found'
# A line that holds one of these shows only that something died, although it lists guesses.
guesses:
  - 'some potential root causes|[Pp]ossible root causes|this may be due to resource limitations|if it is an OOM problem|a common cause is'

# An engine that exits with 0 after one of these was told to stop.
shutdowns:
  - 'INFO: +Shutting down|cleaning up before exit|Terminating webserver'

# Of a broken install: what is the release's own fault where its baseline runs.
missing_libraries:
  - 'error while loading shared libraries|cannot open shared object file|symbol lookup error|undefined symbol'
  - 'version .(GLIBC\w*|CXXABI)_[\d.]+. not found|MKL FATAL ERROR: Cannot load'

# The engine shortened a request or its context, and went on.
notices:
  - 'run out of tokens\. session_id|Truncate max_new_tokens to|total sequence length .* exceeds .session_len'
  - 'No enough blocks for .session_len.* truncated to|.session_len. truncated to \d+ due to limited'
  - 'exceed session max length|exceeds the available context size|Context size has been exceeded|truncating input prompt|maximum pending requests exceeded'

# Whatever follows one of these on its line is a user's or a model's text.
echoes:
  - '\b(prompt|text|output|response|inputs?|content|messages)\\?["'']?(=|: ?)\[?\{?\\?["'']'
  - '\b(Receive|Finish): obj=|\b(Input|Output): |\b(converted request|request|response): +\{|\bprompt='

# A sign that follows one of these on its line is only a hint.
warnings:
  - '(^|[^A-Za-z_])(WARNING|Warning|warning)\b|[a-z]Warning:|(^|[^L] |[^ A-Za-z])WARN\b|\[W(\]|\d{3,4} )|\d W '

# The failed allocation shortly before one of these was survived.
recoveries:
  - 'retrying without pipeline parallelism|load failed; .* retrying once|OOM detected, falling back'
# The failed allocation in the lines on either side of one of these had a fall back.
asides:
  - 'ggml_vulkan: Failed to allocate pinned memory'
# The traceback that follows one of these is survived.
tolerated:
  - 'Decode cuda graph warmup failed|Fallback to regular model init|warmup failed for layer|Exception in thread .*_report_usage_worker'

serving:
  - 'Application startup complete|Uvicorn running on|fired up and ready to roll'
  - 'server is listening on http.*(main loop|\d\r?$)|(main|srv .*): model loaded|(llama.server|llama runner) started in'
  - 'text_generation_router\S*.{0,60}Connected|"message":"Connected"'
  - '"POST /(v1/\S*completions|generate\S*) HTTP/1\.1" 200|POST /\S*completions? \S+ 200|\| 200 \|.*POST +"/(v1|api/(chat|gen))'
  - 'Avg prompt throughput|(Decode|Prefill) batch[.,]|Added request|all slots are idle|processing task|: Success\b'

# Where nothing else tells the phase, these shortly before the failure show that requests were being served.
at_work:
  - 'in (run_engine_loop|run_busy_loop|step_async|engine_step|event_loop_\w+)\b|forwardAsync|Method (Prefill|Decode) '
  - 'serving_(chat|completion)\.py|update_slots|is preempted (by|in) '

# The last of these before the failure names the start-up step.
steps:
  weights:
    - 'Starting to load model|Loading (model from scratch|(safetensors|pt) checkpoint shards|checkpoint shards)'
    - 'Load weight begin|Loading weights concurrently|Loading safetensors weights in parallel|Convert to turbomind|loading model tensors|llm_load_tensors|Waiting for shard to be ready'
    - 'in (load_model|load_weights|create_weights|_?build_model|load_model_weights|get_model|from_pretrained)\b'
  profiling:
    - 'Loading (model )?weights took|Model loading took|Warming up model|warming up the model with an empty run|Method Warmup encountered'
    - 'in (determine_available_memory|determine_num_available_blocks|profile_run|profile_num_available_blocks|profile_cudagraph_memory)\b'
  kv_allocation:
    - '# GPU blocks: |Available KV cache memory|Load weight end|constructing llama_context|llama_new_context_with_model'
    - '\[BlockManager\] |Object cache budget|for max tokens in paged KV cache'
    - 'No available memory for the cache blocks|KV cache is needed|can be stored in KV cache'
    - 'in (_?allocate_(gpu_|cpu_|kv_)cache\w*|init(ialize)?_(kv_)?cache(_engine|_tensors)?|_init_cache_engine|initialize_from_config|init_memory_pool|_create_buffers|build_cache_engine|check_enough_kv_cache_memory)\b'
  graph_capture:
    - 'Capturing (the model for CUDA graphs|CUDA graphs|cudagraphs|batches)|Capture (draft )?cuda graph (begin|failed)'
    - 'Cuda Graphs are enabled for sizes|Creating CUDA graph instances|CUDA graph warmup'
    - 'in (capture_model|init_cuda_graphs|init_device_graphs|capture_one_batch_size|cuda_graph_warmup)\b'
  tuning:
    - '\[Gemm2\] Tuning sequence|Warm-up lengths|Autotuning process starts|Running FlashInfer autotune|DeepGEMM warmup'
    - 'in (kernel_warmup|flashinfer_autotune|deep_gemm_warmup|tunableop_warmup)\b'

# Each has a group for the number and one for the unit. Engines mean binary units, however they spell them.
sizes:
  requested:
    - '(?:[Tt]ried|trying|attempted|Unable) to (?:allocate|map) ([\d.]+) ?([KMGT]i?B|bytes)'
    - 'allocating ([\d.]+) ([KMGT]i?B)'
    - '(?:Requested size was|GPU memory \(|unable to mmap|[cm]alloc(?: async)?|host alloc|buffer of|allocation of) ?(\d+) (bytes)'
    - '(?:buffer|allocation) of size (\d+)()'
    - 'buffer, size = +([\d.]+) (MiB)'
    - 'memory for \w+ with size (\d+)()'
    - 'Requested +: ([\d.]+) ([KMGT]iB|bytes)'
  free:
    - 'of which ([\d.]+) ([KMGT]iB|bytes) is free'
    - '; ([\d.]+) ([KMGT]iB|bytes) free;'
    - 'Free \(according to CUDA\): ([\d.]+) ([KMGT]iB|bytes)'
    - '\(free: (\d+)()'
