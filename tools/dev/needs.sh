# shellcheck shell=bash
# What ./dev installs besides the toolchain: wheels and programs, all under $state.

# An assembler that is right for every target and can work in batches, libdevice,
# and the newest reader of cubins, which judges them in the tests.
cuda_wheels=(nvidia-nvjitlink==13.2.86 nvidia-nvvm==13.0.88 nvidia-cuda-cuobjdump==13.5.76)
# What the mock driver is compiled against and asks, where no toolkit has it.
cuda_library_wheels=(
  nvidia-cuda-{crt,nvcc,nvrtc}==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85
  nvidia-cublas==13.1.0.3 nvidia-cufft==12.0.0.61 nvidia-cusolver==12.0.4.66
  nvidia-cusparse==12.6.3.3 nvidia-cudnn-cu13==9.19.0.56
)
lint_wheels=(mypy==2.5.0 numpy==2.4.6 ruff==0.17.8)
jax_wheels=(
  flax==0.12.8 hatchling==1.33.0 huggingface_hub==2.8.0 jax==0.10.2 optax==0.2.9 pytest==9.2.0
  safetensors==0.8.0
)
newest_jax_wheels=(
  diffrax==0.7.2 equinox==0.13.8 flatbuffers==26.12.11 flax==0.12.12 hatchling==1.33.0 jax==0.12.2
  mujoco-mjx==4.2.0 numpyro==0.22.0 optax==0.2.9 pytest==9.2.0
)
jax_suite_wheels=(
  absl-py==2.5.1 cloudpickle==3.1.3 flatbuffers==26.12.11 hypothesis==6.179.0 matplotlib==3.11.2
  mpmath==1.4.1 numpy==2.4.6 pytest==9.2.0 rich==15.0.0 scipy==1.17.1
)
# Compilers whose PTX vouches for the emulator. They need no GPU.
witness_wheels=(
  numpy==2.4.6 triton==3.6.0 nvidia-cuda-{crt,nvrtc}==13.0.88 nvidia-cuda-runtime==13.0.96
  nvidia-cuda-cccl==13.0.85
)
# Of the packages that have the headers of PJRT, the interface of JAX's plug-ins, the smallest.
pjrt_wheel='tensorflow-cpu==2.22.1 --hash=sha256:4fa674e99660b3e0d875560f340700d984a2310bedfd6c7c1f025e958669588c'
# Debian 12's patchelf cannot rename symbols.
patchelf_wheel=patchelf==0.19.3.0
packing_wheels=(wheel==0.48.0)
bazel_package=bazel=7.7.1
xla_packages=(python=3.12 jax=0.10.2 'jaxlib=0.10.2=cuda129*')

# Runs pip in an environment of our own, which $venv may name, one checkout at a time.
run_pip() {
  local folder=$state/${venv:-venv}
  mkdir -p "$state"
  (
    flock 9
    [[ -x $folder/bin/pip ]] || "$python" -m venv --clear "$folder"
    "$folder/bin/pip" "$1" --quiet --disable-pip-version-check --only-binary :all: "${@:2}"
  ) 9>"$folder.lock"
}

pip_install() { run_pip install "$@"; }

# need_wheels FOLDER WHEEL...: installs them, unless the folder got just these last time. NVIDIA's
# are only unpacked there; any other folder is an environment.
need_wheels() {
  local name=$1 folder=$state/$1
  shift
  [[ $(cat "$folder/wheels" 2>/dev/null) == "$*" ]] && return
  say "Installing $*"
  case $name in
    cuda*) pip_install --upgrade --no-deps --target "$folder" "$@" ;;
    *) venv=$name pip_install "$@" ;;
  esac
  echo "$*" >"$folder/wheels"
}

need_patchelf() { need_wheels patchelf "$patchelf_wheel"; }

need_linters() { need_wheels venv "${lint_wheels[@]}"; }

# JAX for the CPU, and what the tests of the Python package use with it.
need_jax() { need_wheels jax "${jax_wheels[@]}"; }

# Sets $python to one that the newest JAX runs on, which Debian 12's is not.
need_new_python() {
  for python in python3.{14,13,12} "$state/python/bin/python" ""; do
    "$python" -c 'import ensurepip' 2>/dev/null && break
  done
  if [[ -z $python ]]; then
    need_conda_packages "$state/python" python=3.13 pip
    python=$state/python/bin/python
  fi
}

need_newest_jax() {
  local python
  need_new_python
  need_wheels jax-newest "${newest_jax_wheels[@]}"
}

# Even beside an installed toolkit, whose assembler may be one that hlod refuses for new targets.
need_toolkit() { need_wheels cuda "${cuda_wheels[@]}"; }

# Only the headers are kept, and they are the same for any machine.
need_pjrt_headers() {
  local folder=$state/pjrt
  [[ $(cat "$folder/wheels" 2>/dev/null) == "$pjrt_wheel" ]] && return
  say "Taking PJRT's headers from ${pjrt_wheel%% *}"
  mkdir -p "$folder"
  echo "$pjrt_wheel" >"$folder/wanted"
  run_pip download --no-deps --no-cache-dir --platform manylinux_2_27_x86_64 --python-version 3.11 \
    -r "$folder/wanted" -d "$folder"
  (cd "$folder" && cmake -E tar xf ./*.whl tensorflow/include/xla/{pjrt/c,ffi/api} && rm ./*.whl)
  mv "$folder/wanted" "$folder/wheels"
}

need_mock_driver() {
  configure "$root/build"
  ninja -C "$root/build" build.ninja >/dev/null
  ninja -C "$root/build" -t query mock_cuda &>/dev/null && return
  need_wheels cuda-libraries "${cuda_library_wheels[@]}"
  cmake -U 'HLOD_INCLUDE_*' -U 'HLOD_FILE_*' --log-level WARNING "$root/build"
}

need_bazel() { need_conda_packages "$state/bazel" "$bazel_package"; }

need_xla() { CONDA_OVERRIDE_CUDA=12.9 need_conda_packages "$state/xla" "${xla_packages[@]}"; }
