# How each engine shows in a deployment. A name is a flag, or else a variable; `_` and `-` are alike in a flag.
#   launcher, image, signs: what tells the engine, from the surest to the least sure.
#   model: where its model is named. `positional` engines also take it as the first word after the launcher.
#   hub_model: names a file on the hub, which hotfire downloads itself, unless one of `own_download` is there too.
#   lists_models: with one of these and no model, it serves several, and is asked for the first.
#   parallel: the sizes whose product is the number of GPUs that it uses. Without any, it uses all that it gets.
#   caches: where it keeps what it downloads. hotfire mounts its own cache.
#   needs_gpu: its usual build runs only on a GPU. gpu_layers: what says how much of the model goes to one.
#   gpu_shares: lists a share of the model for each GPU.
#   pip, conda: the package that gives a version of it where there is no container.
#   rocm_image: gives a version of it for AMD's GPUs, where there is no container.
#   official: its makers' own images, whose entrypoint is the engine.
#   pools: what makes it serve embeddings or reranking. own_files: what a process would write to that is production's.
vllm:
  needs_gpu: true
  pip: vllm
  rocm_image: 'vllm/vllm-openai-rocm:v{version}'
  own_files: [--download-dir, --uds]
  official: 'vllm/vllm-openai|/vllm-cpu-release-repo$'
  pools: '--runner[ =]pooling|--(task|convert)[ =](embed|score)'
  launcher: '\bvllm serve|-m vllm\.entrypoints\.(openai\.api_server|cli\.main serve)'
  image: '(^|/)vllm(-openai|-cpu|-cuda|-dev)?(-(?!router|proxy|exporter)[\w.-]+)?$(?<!router)(?<!proxy)(?<!exporter)'
  signs: '--gpu-memory-utilization|--max-model-len|--max-num-seqs'
  positional: true
  model: [--model]
  parallel:
    - [--tensor-parallel-size, --tensor-parallel, -tp]
    - [--pipeline-parallel-size, --pipeline-parallel, -pp]
    - [--prefill-context-parallel-size, -pcp]
    - [--data-parallel-size, -dp]
  parallel_default: 1
sglang:
  needs_gpu: true
  launcher: '-m sglang\.launch_server|\bsglang serve'
  image: '(^|/)sglang$'
  signs: --mem-fraction-static
  pip: sglang[all]
  pools: --is-embedding
  positional: true
  model: [--model-path, --model]
  parallel:
    - [--tp-size, --tp, --tensor-parallel-size, --tensor-parallel]
    - [--pp-size, --pp, --pipeline-parallel-size]
    - [--dp-size, --dp, --data-parallel-size]
  # With this, the data-parallel ranks are among the tensor-parallel ones.
  shares_ranks: --enable-dp-attention
  parallel_default: 1
lmdeploy:
  needs_gpu: true
  launcher: '\blmdeploy serve api_server'
  image: '(^|/)lmdeploy$'
  pip: lmdeploy
  positional: true
  parallel: [[--tp]]
  parallel_default: 1
tensorrt-llm:
  needs_gpu: true
  launcher: '\btrtllm-serve( serve)?'
  image: 'tensorrt-llm(/release)?$'
  pip: tensorrt-llm
  positional: true
  parallel: [[--tp-size, --tensor-parallel-size], [--pp-size, --pipeline-parallel-size]]
  parallel_default: 1
tgi:
  needs_gpu: true
  launcher: '\btext-generation-launcher|\btgi-entrypoint\.sh'
  image: 'text-generation-inference[^/]*$'
  signs: '\bNUM_SHARD\b|--num-shard|--model-id\b'
  model: [--model-id, MODEL_ID]
  parallel: [[--num-shard, NUM_SHARD]]
  official: text-generation-inference
  caches: [/data]
  refuses_repeated_flags: true
llama.cpp:
  gpu_layers: [-ngl, --gpu-layers, --n-gpu-layers, LLAMA_ARG_N_GPU_LAYERS]
  gpu_shares: [-ts, --tensor-split, LLAMA_ARG_TENSOR_SPLIT]
  launcher: '\bllama-server'
  image: 'llama[._-]?cpp(-(server|docker|cuda|cpu|gpu|custom|local))*$'
  signs: '^(?!.*llama-cpp\.server).*(\bLLAMA_ARG_|--ctx-size|--n-gpu-layers|-ngl\b)'
  conda: llama.cpp
  rocm_image: 'ghcr.io/ggml-org/llama.cpp:server-rocm-b{version}'
  lists_models: [--models-dir, --models-preset, LLAMA_ARG_MODELS_DIR, LLAMA_ARG_MODELS_PRESET]
  official: '(ggml-org|ggerganov)/llama\.cpp$'
  pools: '--embeddings?\b|--rerank(ing)?\b'
  own_files: [--log-file, LLAMA_LOG_FILE, LLAMA_CACHE, --slot-save-path]
  # The first word for the full image's entrypoint.
  chooses_program: [--server, -s]
  model: [-m, --model, LLAMA_ARG_MODEL]
  hub_model: [-hf, -hfr, --hf-repo, LLAMA_ARG_HF_REPO]
  own_download: [-hff, --hf-file, LLAMA_ARG_HF_FILE, -mu, --model-url, LLAMA_ARG_MODEL_URL]
ollama:
  launcher: '\bollama serve'
  image: '(^|/)ollama$'
  conda: ollama
  rocm_image: 'ollama/ollama:{version}-rocm'
  official: ollama
  caches: [/root/.ollama]
  own_files: [OLLAMA_MODELS]
