# shellcheck shell=bash
# Where ./dev gets its compiler and libraries: from Debian 12's packages, or from conda-forge.

build_packages=(
  ca-certificates ccache clang-22 cmake g++ git mold ninja-build pkgconf protobuf-compiler
  python3-venv
  libabsl-dev libboost1.81-dev libcli11-dev libeigen3-dev libfmt-dev libgmock-dev libgtest-dev
  libprotobuf-dev librocksdb-dev libspdlog-dev libssl-dev libtomlplusplus-dev
  libcurl4-openssl-dev libhiredis-dev
  libjemalloc-dev libxxhash-dev libzstd-dev llvm-22-dev nlohmann-json3-dev zlib1g-dev
)
test_packages=(groff-base make nginx openssl python3-numpy redis-server socat systemd zsh)
deb_packages=(dpkg-dev file)
lint_packages=(clang-format-22 clang-tidy-22)
sanitizer_packages=(libclang-rt-22-dev)
conda_pins=$root/tools/dev/conda-forge.txt
conda_prefix=$state/conda
oldest_glibc=$(sed -n 's/^sysroot_linux-64=2\.//p' "$conda_pins")

is_debian_12() { grep -qsx 'PRETTY_NAME="Debian GNU/Linux 12.*' /etc/os-release; }

missing_packages() {
  local package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      echo "$package"
  done
}

# $HLOD_TOOLCHAIN, else the one that build/ was made with, else Debian's where it can be had.
choose_toolchain() {
  if [[ -n ${HLOD_TOOLCHAIN:-} ]]; then
    echo "$HLOD_TOOLCHAIN"
  elif [[ -e $root/build/toolchain ]]; then
    head -n 1 "$root/build/toolchain"
  elif ! is_debian_12; then
    echo conda
  elif may_use_apt || [[ -z $(missing_packages "${build_packages[@]}") ]]; then
    echo debian
  else
    echo conda
  fi
}

may_use_apt() { [[ -z ${HLOD_NO_APT:-} ]] && { ((EUID == 0)) || command -v sudo >/dev/null; }; }

# Only Debian 12 has them under these names.
need_packages() {
  [[ $toolchain == debian ]] && is_debian_12 ||
    die "this command needs the packages of Debian 12, and HLOD_TOOLCHAIN=debian"
  local missing as_root=()
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0

  may_use_apt ||
    die "as root, run: apt-get install ${missing[*]}"$'\n'"or set HLOD_TOOLCHAIN=conda, which needs no root"
  say "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  # An unrelated source that is broken fails the update, and need not stop the install.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}"
}

# need_conda_packages FOLDER PACKAGE...: makes that an environment, unless it got just these.
need_conda_packages() {
  local folder=$1 program
  shift
  [[ $(cat "$folder/packages" 2>/dev/null) == "$*" ]] && return
  # A shell that has activated one of them has a function of that name, and a variable for its file.
  program=$(type -P micromamba "${MAMBA_EXE:-mamba}" "${CONDA_EXE:-conda}" | head -n 1) || true
  [[ -n $program ]] || die "this takes packages from conda-forge, with micromamba, mamba or conda," \
    "and none of them is on the PATH."$'\n'"micromamba is one file and needs no root; see" \
    "https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
  say "Installing from conda-forge, into $folder: $*"
  mkdir -p "$state"
  (
    flock 9
    [[ $(cat "$folder/packages" 2>/dev/null) == "$*" ]] && exit
    rm -rf "$folder"
    "$program" create -q -y -p "$folder" --override-channels -c conda-forge "$@" >&2
    echo "$*" >"$folder/packages"
  ) 9>"$folder.lock"
}

# Installs the toolchain, and sets $python, $compilers and $cmake_flags for it.
need_toolchain() {
  case $toolchain in
    debian)
      need_packages "${build_packages[@]}"
      python=/usr/bin/python3
      compilers=(CC=clang-22 CXX=clang++-22)
      cmake_flags=(-DHLOD_WERROR="${CI:-OFF}")
      ;;
    conda)
      [[ $(uname -m) == x86_64 ]] || die "the toolchain from conda-forge is pinned for x86-64 alone"
      local pins
      mapfile -t pins < <(grep '^\w' "$conda_pins")
      CONDA_OVERRIDE_GLIBC=2.$oldest_glibc need_conda_packages "$conda_prefix" "${pins[@]}"
      python=$conda_prefix/bin/python3
      compilers=("CC=$conda_prefix/bin/clang" "CXX=$conda_prefix/bin/clang++")
      # The machine may have no other compiler for the tests. Its flags are for another sysroot.
      export "${compilers[@]}"
      unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH {C,CPLUS}_INCLUDE_PATH LIBRARY_PATH PKG_CONFIG_PATH
      [[ $PATH == "$conda_prefix/bin:"* ]] || PATH=$conda_prefix/bin:$conda_prefix/sbin:$PATH
      cmake_flags=(
        -DCMAKE_PREFIX_PATH="$conda_prefix" -DHLOD_CARRY_LIBRARIES=ON
        '-DCMAKE_IGNORE_PATH=/usr/include;/usr/include/x86_64-linux-gnu'
      )
      ;;
    *) die "HLOD_TOOLCHAIN is \`$toolchain\`, and must be \`debian\` or \`conda\`" ;;
  esac
}

# conda-forge's come with its toolchain.
need_test_tools() {
  need_toolchain
  [[ $toolchain == conda ]] || need_packages "${test_packages[@]}"
}

# configure FOLDER CMAKE_FLAG...: anew, if the folder was made with another toolchain.
configure() {
  need_toolchain
  need_patchelf
  need_pjrt_headers
  local stamp=$toolchain
  [[ $toolchain == conda ]] && stamp+=$'\n'$(cat "$conda_prefix/packages")
  [[ -e $1/build.ninja && $(cat "$1/toolchain" 2>/dev/null) == "$stamp" ]] && return
  say "Configuring"
  rm -rf "$1"/{.ninja_log,build.ninja,lib}
  env "${compilers[@]}" cmake --fresh -S "$root" -B "$@" -G Ninja --log-level WARNING \
    "${cmake_flags[@]}" -DHLOD_PCH_DIR="$state/precompiled"
  echo "$stamp" >"$1/toolchain"
}
